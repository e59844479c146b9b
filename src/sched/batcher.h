/* batcher.h: the dynamic batcher. Without dynamic_batching in the config it is Triton's default
 * scheduler: one request at a time, first in, first out. */
#pragma once

#include "model/scheduler.h"

/* Borrows the model, whose instances exist, for as long as the scheduler lives. */
WK_NODISCARD wk_error *wk_batcher_new(wk_model *model, wk_scheduler **out);
