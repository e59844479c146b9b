/* execute.h: takes a batch to an instance's worker in one crossing, and answers its requests. */
#pragma once

#include "python/host/supervisor.h"
#include "python/request.h"

typedef struct wk_py_member wk_py_member;

/* The owner zeroes it and sets the first five members. Thread: any, one at a time. */
typedef struct {
    TRITONBACKEND_ModelInstance *instance;
    wk_py_supervisor *supervisor;
    bool has_batch_dimension;
    bool has_sequences;
    bool may_reschedule;

    wk_py_member *members;
    size_t capacity;
    wk_py_scratch scratch;
} wk_py_executor;

/* Leaves the supervisor to its owner. */
void wk_py_executor_fini(wk_py_executor *executor);

/* Takes every request, or returns an error and has touched none. */
WK_NODISCARD wk_error *wk_py_execute(wk_py_executor *executor, TRITONBACKEND_Request **requests,
                                     size_t count);
