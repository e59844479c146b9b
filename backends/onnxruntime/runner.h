/* runner.h: runs a session for one instance. Thread: any, one at a time. */
#pragma once

#include "kit/batch.h"
#include "onnxruntime/session.h"

typedef struct wk_ort_runner wk_ort_runner;

/* For wk_batch_new, with a runner as the engine. */
extern const wk_engine_calls wk_ort_runner_calls;

/* Borrows both until wk_ort_runner_free. */
WK_NODISCARD wk_error *wk_ort_runner_new(const wk_ort_session *session,
                                         const wk_signature *signature, wk_ort_runner **out);

/* Accepts NULL. */
void wk_ort_runner_free(wk_ort_runner *runner);
