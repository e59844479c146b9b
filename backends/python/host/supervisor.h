/* supervisor.h: keeps one instance supplied with a worker. When that ends, another is started after
 * a pause, which doubles for as long as they keep ending. Thread: any. */
#pragma once

#include "python/host/worker.h"

typedef struct wk_py_supervisor wk_py_supervisor;

/* Returns once the model has initialized. Takes `spare`, a worker of this program that has no
 * instance yet, or NULL. Borrows the rest. */
WK_NODISCARD wk_error *wk_py_supervisor_new(const wk_py_program *program,
                                            TRITONBACKEND_ModelInstance *instance,
                                            wk_py_worker *spare, wk_py_supervisor **out);

/* Ends the worker. Accepts NULL. */
void wk_py_supervisor_free(wk_py_supervisor *supervisor);

/* Lends the worker until wk_py_supervisor_give_back. It waits for a restart, unless the last
 * attempt at one failed: that is then its error. */
WK_NODISCARD wk_error *wk_py_supervisor_borrow(wk_py_supervisor *supervisor, wk_py_worker **out);
void wk_py_supervisor_give_back(wk_py_supervisor *supervisor);

/* After wk_py_worker_ask has failed for the nth time, from 1, with `answer` zeroed beforehand:
 * whether to ask the next worker instead, because this one ended before it saw the question. */
bool wk_py_should_ask_again(const wk_py_worker *worker, const wk_py_message *answer, unsigned nth);

/* NULL if there is a worker, and its model's is_ready() agrees. Only that can make it wait. */
WK_NODISCARD wk_error *wk_py_supervisor_check_ready(wk_py_supervisor *supervisor);
