/* call.h: one request that a worker makes to another model. It needs nothing of the worker's, and
 * lives on without it until that model is done. Thread: any. */
#pragma once

#include "kit/host.h"
#include "python/host/record.h"

typedef struct wk_py_call wk_py_call;

/* Copies the record and its notes. The caller has the one reference. */
WK_NODISCARD wk_error *wk_py_call_new(TRITONSERVER_Server *server, const wk_py_record *record,
                                      json_t *notes, wk_py_call **out);

/* Takes the trace, which may be NULL. A cheap model runs inside this call. */
WK_NODISCARD wk_error *wk_py_call_submit(wk_py_call *call, TRITONSERVER_InferenceTrace *trace);

/* Waits for the next response, and writes it as a record with this id. *is_over says whether it was
 * the last that the worker will ask for. */
WK_NODISCARD wk_error *wk_py_call_await(wk_py_call *call, uint64_t id, wk_py_line *line,
                                        bool *is_over);

/* Asks the other model to stop. */
void wk_py_call_stop(wk_py_call *call);

/* Discards its responses from now on, and fails each wait for them. */
void wk_py_call_forsake(wk_py_call *call);

/* The first returns its argument. Both accept NULL. */
wk_py_call *wk_py_call_ref(wk_py_call *call);
void wk_py_call_unref(wk_py_call *call);
