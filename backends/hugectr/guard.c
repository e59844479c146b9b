/* guard.c: the first use installs the handler for good; the backend is never unmapped. Every other
 * SIGBUS goes to whoever had it before. */
#include "hugectr/guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>

typedef struct {
    uintptr_t start;
    size_t size;
    sigjmp_buf escape;
} guard;

/* In any other model a thread's first look at it might allocate, which a handler must not. */
static _Thread_local guard *volatile current __attribute__((tls_model("initial-exec")));
static struct sigaction earlier_action;

static void on_fault(int number, siginfo_t *info, void *context)
{
    guard *own = current;
    if (own && info->si_code > 0 && (uintptr_t)info->si_addr - own->start < own->size) {
        /* Here rather than by sigsetjmp, which would cost each guard a system call. */
        pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
        siglongjmp(own->escape, 1);
    }
    if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
        sigaction(number, &earlier_action, NULL);
        raise(number);
    } else if (earlier_action.sa_flags & SA_SIGINFO) {
        earlier_action.sa_sigaction(number, info, context);
    } else {
        earlier_action.sa_handler(number);
    }
}

static void install(void)
{
    struct sigaction action = {.sa_sigaction = on_fault,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    sigemptyset(&action.sa_mask);
    sigaction(SIGBUS, NULL, &earlier_action); /* first: another thread may fault at once */
    sigaction(SIGBUS, &action, NULL);
}

bool wk_ctr_guard(const void *memory, size_t size, void (*read)(void *), void *argument)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    guard own = {.start = (uintptr_t)memory, .size = size};
    if (sigsetjmp(own.escape, 0)) {
        current = NULL;
        return false;
    }
    current = &own;
    read(argument);
    current = NULL;
    return true;
}
