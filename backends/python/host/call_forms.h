/* call_forms.h: a worker's call to another model as a request, and its responses as records. */
#pragma once

#include "base/arena.h"
#include "kit/host.h"
#include "python/host/record.h"

/* Copies the inputs into the arena. The caller deletes *out, unless it is NULL, also on failure. */
WK_NODISCARD wk_error *wk_py_request_from_record(TRITONSERVER_Server *server,
                                                 const wk_py_record *record, json_t *notes,
                                                 wk_arena *inputs,
                                                 TRITONSERVER_InferenceRequest **out);

/* Writes a record with head's id and flags. A response's own error goes into that record. */
WK_NODISCARD wk_error *wk_py_response_to_record(TRITONSERVER_InferenceResponse *response,
                                                const wk_py_record *head, wk_py_line *line);
