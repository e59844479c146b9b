/* relay.h: runs a request on another load of its model. A copy of the request, which borrows its
 * inputs, goes there, and copies of the responses come back. So the caller meets only the model
 * that it asked, even if the two configs differ. Thread: any. */
#pragma once

#include "model/request.h"

/* As a scheduler's submit, for the scheduler of the request's own model. */
WK_NODISCARD wk_error *wk_relay_submit(wk_request *request, wk_model *to);

/* Passes on the request's cancellation, if it is being relayed. Hold no dispatcher's lock. */
void wk_relay_cancel(const wk_request *request);

/* Whether this request is such a copy. */
bool wk_request_is_relayed(const wk_request *request);
