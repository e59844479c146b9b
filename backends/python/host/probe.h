/* probe.h: asks a model's own is_ready(), on a line beside the one that carries its batches.
 * Those who ask at the same time share one answer. Thread: any. */
#pragma once

#include "python/host/line.h"

#include <pthread.h>

typedef struct {
    wk_py_line line; /* of whoever is asking */
    bool is_overdue; /* likewise; the last question has had no answer yet */

    pthread_mutex_t lock;
    pthread_cond_t answered;
    bool is_asking;   /* lock */
    uint64_t answers; /* lock */
    wk_error *latest; /* lock */
} wk_py_probe;

/* As for its line. */
WK_NODISCARD wk_error *wk_py_probe_init(wk_py_probe *probe, int *far_socket);
void wk_py_probe_fini(wk_py_probe *probe);

/* NULL if the model is ready. Waits for up to five seconds. Each new reason why it is not is logged
 * with the name. */
WK_NODISCARD wk_error *wk_py_probe_ask(wk_py_probe *probe, const char *name);
