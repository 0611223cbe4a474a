/* Preloaded into one rank, so that the shipped program meets a fault in the middle of a job.
 *
 * FAULT is "CALL:EFFECT:NAME": at a read, write or sync of a file whose path contains NAME, the call fails (error),
 * the process dies (kill) or panics (panic), or it makes the file "paused" and waits until that is removed (pause).
 * With the effect stop it gets SIGUSR1. The first FAULT_AFTER such calls pass.
 * A $ at the end of NAME stands for the end of the path.
 * Reads and writes of under 8 KiB are headers, and pass unless FAULT_ON_ANY_SIZE is set.
 * FLOCK=local makes flock always succeed, as it does for two nodes of GPFS; with FLOCK=fails it always fails.
 * With the effect quota it fails as over a quota. With log it is entered in the file calls-PID, by offset and length.
 * FAULT_BALLAST_MIB makes the process larger at its start. FAULT_REMOUNTED gives all files another device and inode.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static atomic_int clock_is_broken, has_paused, calls;

static int fails(const char *call, int file, size_t bytes, off_t at) {
    char wanted[16], effect[16], name[64], link[64], path[4096] = "";
    const char *fault = getenv("FAULT");
    if ((bytes < 8192 && !getenv("FAULT_ON_ANY_SIZE")) || !fault || sscanf(fault, "%15[^:]:%15[^:]:%63s", wanted, effect, name) != 3) return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (strcmp(call, wanted) || readlink(link, path, sizeof path - 2) < 0 || !strstr(strcat(path, "$"), name)) return 0;
    if (getenv("FAULT_AFTER") && calls++ < atoi(getenv("FAULT_AFTER"))) return 0;
    if (!strcmp(effect, "stop")) raise(SIGUSR1);
    if (!strcmp(effect, "kill")) raise(SIGKILL);
    if (!strcmp(effect, "panic")) clock_is_broken = 1;
    if (!strcmp(effect, "pause") && !atomic_exchange(&has_paused, 1)) {
        close(creat("paused", 0600));
        while (!access("paused", F_OK)) usleep(5000);
    }
    if (!strcmp(effect, "log")) {
        snprintf(name, sizeof name, "calls-%d", getpid());
        FILE *log = fopen(name, "a");
        fprintf(log, "%s %ld %zu\n", strrchr(path, '/'), (long)at, bytes);
        fclose(log);
    }
    errno = strcmp(effect, "quota") ? EIO : EDQUOT;
    return !strcmp(effect, "error") || !strcmp(effect, "quota");
}

static size_t total(const struct iovec *parts, int count) {
    size_t bytes = 0;
    while (count--) bytes += parts[count].iov_len;
    return bytes;
}

#define WRAP(name, call, bytes, parameters, arguments) \
    ssize_t name parameters { return fails(call, file, bytes, at) ? -1 : REAL(name) arguments; }
#define WRAP_PLAIN(name, call, pointer) \
    WRAP(name, call, bytes, (int file, pointer data, size_t bytes, off_t at), (file, data, bytes, at))
#define WRAP_VECTOR(name, call) \
    WRAP(name, call, total(parts, count), (int file, const struct iovec *parts, int count, off_t at), (file, parts, count, at))

WRAP_PLAIN(pread, "read", void *)
WRAP_PLAIN(pread64, "read", void *)
WRAP_PLAIN(pwrite, "write", const void *)
WRAP_PLAIN(pwrite64, "write", const void *)
WRAP_VECTOR(preadv, "read")
WRAP_VECTOR(pwritev, "write")
int fsync(int file) { return fails("sync", file, -1, 0) ? -1 : REAL(fsync)(file); }
int fdatasync(int file) { return fails("sync", file, -1, 0) ? -1 : REAL(fdatasync)(file); }

int flock(int file, int operation) {
    const char *effect = getenv("FLOCK");
    if (!effect) return REAL(flock)(file, operation);
    errno = ENOSYS;
    return strcmp(effect, "local") ? -1 : 0;
}

__attribute__((constructor)) static void take_ballast(void) {
    size_t bytes = getenv("FAULT_BALLAST_MIB") ? atol(getenv("FAULT_BALLAST_MIB")) << 20 : 0;
    memset(malloc(bytes), 1, bytes);
}

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *facts) {
    int status = REAL(statx)(folder, path, flags, mask, facts);
    if (!status && getenv("FAULT_REMOUNTED")) facts->stx_dev_minor++, facts->stx_ino++;
    return status;
}

/* Rust's Instant::now panics if the clock fails. It fails once, and only for the program itself, not for MPI. */
int clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*real)(clockid_t, struct timespec *);
    Dl_info caller, program;
    if (clock_is_broken && dladdr(__builtin_return_address(0), &caller) && dladdr((void *)getauxval(AT_ENTRY), &program)
        && caller.dli_fbase == program.dli_fbase && atomic_exchange(&clock_is_broken, 0)) {
        errno = EINVAL;
        return -1;
    }
    if (!real) real = REAL(clock_gettime);
    return real(clock, time);
}
