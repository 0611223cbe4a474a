/* Preloaded into the ranks, so that a local disk has the habits of a cluster's file systems.
 *
 * FILE_SYSTEM=nfs     says that it is NFS, which takes direct writes of any size and place.
 * FILE_SYSTEM=lustre  says that it is Lustre, with stripes of 64 KiB. Folders have FOLDER_LAYOUT, in hexadecimal.
 * With either, fallocate fails as on old Lustre clients. With OPEN_FAILS, a partial output cannot be opened.
 * What is done to a partial output is appended to the file "calls", a call on each line.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static char is_direct[4096];

static int is(const char *system) { return getenv("FILE_SYSTEM") && !strcmp(getenv("FILE_SYSTEM"), system); }

static int is_partial(int file) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "partial");
}

static void record(const char *format, ...) {
    va_list values;
    va_start(values, format);
    int calls = REAL(open64)("calls", O_WRONLY | O_CREAT | O_APPEND, 0600);
    vdprintf(calls, format, values);
    close(calls);
    va_end(values);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int), partial = strstr(path, "partial") != NULL;
    va_end(rest);
    if (partial) record("open\n");
    if (partial && getenv("OPEN_FAILS")) return errno = ESTALE, -1;
    int file = REAL(open64)(path, is("nfs") ? flags & ~O_DIRECT : flags, mode);
    if (file >= 0 && file < (int)sizeof is_direct) is_direct[file] = (flags & O_DIRECT) != 0;
    return file;
}

ssize_t pwrite64(int file, const void *data, size_t bytes, off64_t at) {
    if (is_partial(file)) record("write %ld %zu %d\n", (long)at, bytes, is_direct[file]);
    return REAL(pwrite64)(file, data, bytes, at);
}

int fallocate(int file, int mode, off_t at, off_t bytes) {
    if (is_partial(file)) record("fallocate\n");
    if (getenv("FILE_SYSTEM")) return errno = 524, -1;
    return REAL(fallocate)(file, mode, at, bytes);
}

int fstatfs(int file, struct statfs *facts) {
    int status = REAL(fstatfs)(file, facts);
    if (getenv("FILE_SYSTEM")) facts->f_type = is("nfs") ? 0x6969 : 0x0bd00bd0;
    return status;
}

ssize_t getxattr(const char *path, const char *name, void *value, size_t room) {
    struct stat facts;
    if (!is("lustre") || strcmp(name, "lustre.lov") || stat(path, &facts)) return REAL(getxattr)(path, name, value, room);
    unsigned plain[8] = {0x0bd10bd0, 1, 0, 0, 0, 0, 64 << 10, 1};
    if (!S_ISDIR(facts.st_mode)) return memcpy(value, plain, sizeof plain), sizeof plain;
    const char *layout = getenv("FOLDER_LAYOUT");
    size_t len = 0;
    while (layout && sscanf(layout + 2 * len, "%2hhx", (unsigned char *)value + len) == 1) len++;
    return len ? (ssize_t)len : (errno = ENODATA, -1);
}

int setxattr(const char *path, const char *name, const void *value, size_t len, int flags) {
    if (!is("lustre") || strcmp(name, "lustre.lov")) return REAL(setxattr)(path, name, value, len, flags);
    char digits[256] = "";
    for (size_t at = 0; at < len && at < 127; at++) sprintf(digits + 2 * at, "%02x", ((const unsigned char *)value)[at]);
    record("layout %s\n", digits);
    return 0;
}
