/* due.h: when a request's answer stops being of use, by its own deadline or by a model's goal. */
#pragma once

#include "model/types.h"

#include "base/error.h"

/* Zeroed if there is no such time. */
typedef struct {
    uint64_t at_ns;
    uint64_t span_ns; /* how long the request was given */
    bool is_goal;
} wk_due;

/* Sets the model's goal_ns from its config, or warns that it can have none. */
WK_NODISCARD wk_error *wk_model_read_goal(wk_model *model);

/* At its submission. A step keeps its ensemble's time, if that is the earlier. */
void wk_request_set_due(wk_request *request);

/* The refusal of a request that would be answered at about finish_ns; 0 if that is not known. */
WK_NODISCARD wk_error *wk_request_late_error(const wk_request *request, uint64_t finish_ns);
