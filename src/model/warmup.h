/* warmup.h: model_warmup. Runs a config's samples on an instance before any caller's request does,
 * past the scheduler and unseen by the statistics. */
#pragma once

#include "model/types.h"

/* The data of all samples. It does not change, so instances may use it at the same time. */
typedef struct wk_warmup wk_warmup;

/* Adds what the model's scheduler would to a valid request, which is then released in any case. */
typedef wk_error *wk_warmup_hook(void *data, wk_request *request);

/* Makes or reads the data, and checks each sample against the model's ports. Gives NULL if there is
 * nothing to run. Borrows the model and hook_data. hook may be NULL. */
WK_NODISCARD wk_error *wk_warmup_new(wk_model *model, wk_warmup_hook *hook, void *hook_data,
                                     wk_warmup **out);

/* Accepts NULL. */
void wk_warmup_free(wk_warmup *warmup);

/* Finds what wk_warmup_new would. The model needs its ports, but no instance. */
WK_NODISCARD wk_error *wk_warmup_check(wk_model *model);

/* Blocks until each request has had its final response and been released. Accepts NULL. */
WK_NODISCARD wk_error *wk_warmup_run(const wk_warmup *warmup, wk_instance *instance);
