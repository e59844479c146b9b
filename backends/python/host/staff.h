/* staff.h: all the workers of one model: the program that they run, the crew in which they stand in
 * for each other, and the worker that the load began with. The first instance takes that one, so a
 * model with one instance is imported once. */
#pragma once

#include "python/host/supervisor.h"

typedef struct {
    wk_py_program program; /* the backend fills it in, after wk_py_staff_init */
    wk_py_crew crew;
    _Atomic(wk_py_worker *) spare;
} wk_py_staff;

/* *staff starts zeroed. */
void wk_py_staff_init(wk_py_staff *staff);

/* Once every supervisor has been freed. */
void wk_py_staff_fini(wk_py_staff *staff);

/* Starts the worker that the load begins with, and lends it until an instance is added. */
WK_NODISCARD wk_error *wk_py_staff_start(wk_py_staff *staff, wk_py_worker **out);

/* Thread: any. Returns once the model has initialized. The caller owns *out. With sequences nobody
 * stands in for it, since their state is in one worker. */
WK_NODISCARD wk_error *wk_py_staff_add_instance(wk_py_staff *staff,
                                                TRITONBACKEND_ModelInstance *instance,
                                                bool has_sequences, wk_py_supervisor **out);
