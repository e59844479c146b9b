/* request.h: writes a request as a record for the worker. */
#pragma once

#include "kit/host.h"
#include "python/host/record.h"

/* Memory that is kept from one request to the next. It starts zeroed. */
typedef struct {
    wk_buf names;
    wk_buf notes;
} wk_py_scratch;

/* *rows is the first dimension of an input, or 1. The trace may be NULL. */
WK_NODISCARD wk_error *wk_py_request_add(wk_py_line *line, TRITONBACKEND_Request *request,
                                         uint64_t ticket, TRITONSERVER_InferenceTrace *trace,
                                         wk_py_scratch *scratch, uint64_t *rows);
