/* execute.h: answers one instance's requests. Their samples are merged into as few runs as suit the
 * processor's cache, and a request that is wrong fails alone. Thread: any, one at a time. */
#pragma once

#include "hugectr/scorer.h"

typedef struct wk_ctr_executor wk_ctr_executor;

/* Borrows both. */
WK_NODISCARD wk_error *wk_ctr_executor_new(TRITONBACKEND_ModelInstance *instance,
                                           const wk_ctr_model *model, wk_ctr_executor **out);

/* Accepts NULL. */
void wk_ctr_executor_free(wk_ctr_executor *executor);

/* Answers and releases every request. */
void wk_ctr_execute(wk_ctr_executor *executor, TRITONBACKEND_Request **requests, size_t count);
