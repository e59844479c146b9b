/* probe.c: see probe.h. */
#include "python/host/probe.h"

#include "base/clock.h"
#include "kit/host.h"
#include "python/host/record.h"

#define PATIENCE_NS (5 * WK_SECOND)

wk_error *wk_py_probe_init(wk_py_probe *probe, int *far_socket)
{
    *probe = (wk_py_probe){.lock = PTHREAD_MUTEX_INITIALIZER, .answered = PTHREAD_COND_INITIALIZER};
    return wk_py_line_init(&probe->line, far_socket);
}

void wk_py_probe_fini(wk_py_probe *probe)
{
    wk_error_free(probe->latest);
    wk_py_line_fini(&probe->line);
    pthread_cond_destroy(&probe->answered);
    pthread_mutex_destroy(&probe->lock);
}

static wk_error *worker_gone(void)
{
    return wk_errorf(WK_UNAVAILABLE, "the Python worker has ended");
}

static wk_error *hear(wk_py_probe *probe, uint64_t deadline_ns, wk_py_message *answer)
{
    probe->is_overdue = !wk_py_line_await(&probe->line, deadline_ns);
    if (probe->is_overdue)
        return wk_errorf(WK_UNAVAILABLE, "Timed out waiting for user-defined is_ready() response");
    return wk_py_line_receive(&probe->line, answer) ? NULL : worker_gone();
}

static wk_error *ask(wk_py_probe *probe)
{
    uint64_t deadline_ns = wk_now_ns() + PATIENCE_NS;
    wk_py_message answer = {0};
    if (probe->is_overdue && wk_py_line_await(&probe->line, 0))
        WK_TRY(hear(probe, deadline_ns, &answer)); /* too old to count */
    if (!probe->is_overdue && !wk_py_line_send(&probe->line, WK_PY_IS_READY))
        return worker_gone();
    WK_TRY(hear(probe, deadline_ns, &answer));
    return wk_py_message_error(&answer);
}

wk_error *wk_py_probe_ask(wk_py_probe *probe, const char *name)
{
    pthread_mutex_lock(&probe->lock);
    if (!probe->is_asking) {
        probe->is_asking = true;
        pthread_mutex_unlock(&probe->lock);
        wk_error *answer = ask(probe);
        /* Only whoever is asking changes the latest. */
        if (answer && (!probe->latest || strcmp(answer->message, probe->latest->message) != 0))
            WK_HOST_LOG(WARN, "'%s' is not ready: %s", name, answer->message);
        pthread_mutex_lock(&probe->lock);
        wk_error_free(probe->latest);
        probe->latest = answer;
        probe->answers++;
        probe->is_asking = false;
        pthread_cond_broadcast(&probe->answered);
    } else {
        for (uint64_t before = probe->answers; probe->answers == before;)
            pthread_cond_wait(&probe->answered, &probe->lock);
    }
    wk_error *err = probe->latest ? wk_error_copy(probe->latest) : NULL;
    pthread_mutex_unlock(&probe->lock);
    return err;
}
