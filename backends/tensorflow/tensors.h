/* tensors.h: turns the kit's tensors into the engine's, and back. */
#pragma once

#include "kit/batch.h"
#include "tensorflow/engine.h"

/* With `borrows`, numbers that are aligned to 64 bytes are read where they lie, and the graph must
 * keep nothing of them after its run. All else is copied. */
WK_NODISCARD wk_error *wk_tf_tensor_new(wk_type type, const wk_tensor *tensor, bool borrows,
                                        TF_Tensor **out);

/* Fills in *out, which borrows from value and from the two buffers. Those start empty. */
WK_NODISCARD wk_error *wk_tf_tensor_read(wk_type type, const TF_Tensor *value, wk_buf *shape,
                                         wk_buf *strings, wk_tensor *out);
