/* runner.h: runs a compiled model for one instance. Thread: any, one at a time. */
#pragma once

#include "kit/batch.h"
#include "openvino/network.h"

typedef struct wk_ov_runner wk_ov_runner;

/* Borrows everything until wk_ov_runner_free. */
WK_NODISCARD wk_error *wk_ov_runner_new(TRITONBACKEND_ModelInstance *instance,
                                        const wk_ov_network *network, const wk_signature *signature,
                                        bool keeps_state, wk_ov_runner **out);

/* Accepts NULL. */
void wk_ov_runner_free(wk_ov_runner *runner);

/* As wk_batch_execute. */
WK_NODISCARD wk_error *wk_ov_execute(wk_ov_runner *runner, TRITONBACKEND_Request **requests,
                                     size_t count);
