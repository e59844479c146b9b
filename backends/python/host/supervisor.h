/* supervisor.h: keeps one instance supplied with a worker. When that ends, another is started after
 * a pause, which doubles for as long as they keep ending. Thread: any. */
#pragma once

#include "base/list.h"
#include "python/host/worker.h"

typedef struct wk_py_supervisor wk_py_supervisor;

/* The supervisors of one model, whose workers stand in for each other. Lock order: crew, member. */
typedef struct {
    pthread_mutex_t lock;
    wk_list members; /* lock */
} wk_py_crew;

void wk_py_crew_init(wk_py_crew *crew);

/* Once every member has been freed. */
void wk_py_crew_fini(wk_py_crew *crew);

/* Returns once the model has initialized. Takes `spare`, a worker of this program that has no
 * instance yet, or NULL. Borrows the rest. */
WK_NODISCARD wk_error *wk_py_supervisor_new(const wk_py_program *program,
                                            TRITONBACKEND_ModelInstance *instance,
                                            wk_py_worker *spare, wk_py_supervisor **out);

/* Before its first loan. Not for a model with sequences, whose state is in one worker. */
void wk_py_supervisor_join(wk_py_supervisor *supervisor, wk_py_crew *crew);

/* Ends the worker. Accepts NULL. */
void wk_py_supervisor_free(wk_py_supervisor *supervisor);

/* Thread: one at a time. Lends a worker until wk_py_supervisor_give_back: its own, or while that is
 * gone, one of its crew's. Without either it waits for the restart. It fails if the last attempt at
 * one failed, or if this one has outlasted the program's timeout. */
WK_NODISCARD wk_error *wk_py_supervisor_borrow(wk_py_supervisor *supervisor, wk_py_worker **out);
void wk_py_supervisor_give_back(wk_py_supervisor *supervisor);

/* After wk_py_worker_ask has failed for the nth time, from 1, with `answer` zeroed beforehand:
 * whether to ask the next worker instead, because this one ended before it saw the question. */
bool wk_py_should_ask_again(const wk_py_worker *worker, const wk_py_message *answer, unsigned nth);

/* NULL if there is a worker, and its model's is_ready() agrees. Only that can make it wait. */
WK_NODISCARD wk_error *wk_py_supervisor_check_ready(wk_py_supervisor *supervisor);
