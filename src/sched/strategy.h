/* strategy.h: a custom batching strategy, a library with a say in which requests share a batch.
 * Not thread-safe. */
#pragma once

#include "model/types.h"

typedef struct wk_strategy wk_strategy;

/* Finds, opens and initializes the strategy of a model with dynamic batching. Gives NULL if it has
 * none. Borrows the model. */
WK_NODISCARD wk_error *wk_strategy_new(wk_model *model, wk_strategy **out);

/* Accepts NULL. */
void wk_strategy_free(wk_strategy *strategy);

/* The requests of a batch that may form are put to it in order, between begin and end. Where the
 * library fails, that is logged and the answer is no. */
void wk_strategy_begin(wk_strategy *strategy);
bool wk_strategy_admits(wk_strategy *strategy, wk_request *request);
void wk_strategy_end(wk_strategy *strategy);
