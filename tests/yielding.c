/* Preloaded in the tests on MPICH, which waits by spinning and has no setting to yield. With more ranks than cores,
 * each message would otherwise wait for the scheduler's next turn.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>

unsigned ucp_worker_progress(void *worker) {
    static unsigned (*real)(void *);
    if (!real) real = (unsigned (*)(void *))dlsym(RTLD_NEXT, "ucp_worker_progress");
    unsigned events = real(worker);
    if (!events) sched_yield();
    return events;
}
