/* complete.h: completes a config from a SavedModel's signature. */
#pragma once

#include "kit/graph.h"

/* If the server wants configs completed: fills in what the listed tensors lack, adds the missing
 * ones, switches batching on where it fits, and gives the result to the server. */
WK_NODISCARD wk_error *wk_tf_complete(const wk_graph *graph, wk_hosted_model *model,
                                      int default_max_batch_size);
