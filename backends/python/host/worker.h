/* worker.h: one Python process, from its start to its end. */
#pragma once

#include "python/host/clerks.h"
#include "python/host/probe.h"
#include "python/host/program.h"

#include <stdatomic.h>

typedef struct {
    const wk_py_program *program;
    const char *name; /* its instance's, once it has one; else the model's */
    wk_py_line line;  /* for the server's questions, which one thread at a time asks */
    wk_py_probe probe;
    wk_py_desk desk;
    wk_py_clerks *clerks;
    wk_py_child *child;
    atomic_bool has_babbled; /* and was killed for it */
    bool was_dismissed;
    bool has_imported;
    bool has_readiness_check;
    char *engine; /* such as "Python 3.11.2", once it has imported */
} wk_py_worker;

/* Starts the process, and does not wait for it. Borrows the program. */
WK_NODISCARD wk_error *wk_py_worker_new(const wk_py_program *program, wk_py_worker **out);

/* Lets its open requests end, the model finalize and the process exit. The first two each have the
 * program's timeout. */
void wk_py_worker_end(wk_py_worker *worker);

/* Ends it if need be, and fails every request that it has left open. Accepts NULL. */
void wk_py_worker_free(wk_py_worker *worker);

/* Imports the program's file, unless that is done. */
WK_NODISCARD wk_error *wk_py_worker_import(wk_py_worker *worker);

/* Runs the model's auto_complete_config(), if it has one, and gives the result to the server. */
WK_NODISCARD wk_error *wk_py_worker_complete_config(wk_py_worker *worker);

/* Imports if need be, makes the model's object, and runs its initialize(). */
WK_NODISCARD wk_error *wk_py_worker_initialize(wk_py_worker *worker,
                                               TRITONBACKEND_ModelInstance *instance);

/* Sends what was written to the line, and waits for the answer, which is WK_PY_DONE unless there is
 * an error. If the worker ended instead, *answer is left as it was. */
WK_NODISCARD wk_error *wk_py_worker_ask(wk_py_worker *worker, wk_py_kind kind,
                                        wk_py_message *answer);

/* Kills a worker whose answer made no sense, since its next might be taken for another question's.
 * Returns the error that says so. */
WK_NODISCARD wk_error *wk_py_worker_silence(wk_py_worker *worker);

/* Thread: any. NULL while the process runs; then the error that says how it ended. */
WK_NODISCARD wk_error *wk_py_worker_check_alive(const wk_py_worker *worker);
