/* stand_in.h: requests that run on a sequence model and belong to no sequence. Thread: any. */
#pragma once

#include "sequence/controls.h"
#include "sequence/state.h"

/* A request for a slot that has none in this batch. It has zeros in the shapes of the neighbour's
 * inputs and states, READY is false, its responses are dropped, and its release frees it. */
WK_NODISCARD wk_error *wk_filler_new(const wk_controls *controls, const wk_state_forms *forms,
                                     const wk_request *neighbour, wk_request **out);

/* Makes a warm-up request a whole sequence: adds the controls and states that it lacks, and sets
 * its release hook, which frees those states. */
WK_NODISCARD wk_error *wk_warm_up_complete(const wk_controls *controls, const wk_state_forms *forms,
                                           wk_request *request);
