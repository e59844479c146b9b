/* runner.h: the engine behind a wk_batch. A whole batch crosses to the instance's worker as one
 * request, and comes back as one response. Thread: any, one at a time. */
#pragma once

#include "kit/batch.h"
#include "python/host/supervisor.h"

typedef struct wk_torch_runner wk_torch_runner;

/* Borrows both. */
WK_NODISCARD wk_error *wk_torch_runner_new(wk_py_supervisor *supervisor,
                                           const wk_signature *signature, wk_torch_runner **out);

/* Accepts NULL. */
void wk_torch_runner_free(wk_torch_runner *runner);

extern const wk_engine_calls wk_torch_runner_calls;

/* For a model with sequences, which may keep their state in its own buffers. */
extern const wk_engine_calls wk_torch_sequence_runner_calls;
