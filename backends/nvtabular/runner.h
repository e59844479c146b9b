/* runner.h: answers an instance's requests by a plan. Thread: any one at a time. */
#pragma once

#include "nvtabular/plan.h"

typedef struct wk_nvt_runner wk_nvt_runner;

/* Borrows the instance and the plan. */
WK_NODISCARD wk_error *wk_nvt_runner_new(TRITONBACKEND_ModelInstance *instance,
                                         const wk_nvt_plan *plan, bool has_batch_dimension,
                                         wk_nvt_runner **out);

/* Accepts NULL. */
void wk_nvt_runner_free(wk_nvt_runner *runner);

/* Takes the requests. Each is run alone, since its outputs may not be divided by rows. */
void wk_nvt_runner_execute(wk_nvt_runner *runner, TRITONBACKEND_Request **requests, uint32_t count);
