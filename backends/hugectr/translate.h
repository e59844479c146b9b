/* translate.h: turns a network's dense layers and their weights into an ONNX model. */
#pragma once

#include "hugectr/network.h"
#include "kit/signature.h"

/* The model's inputs are each table's [N, slots, width], and then the dense features if there are
 * any. Its one output is [N, labels]. *ports gets them; it starts zeroed, and the caller ends it
 * also after a failure. */
WK_NODISCARD wk_error *wk_ctr_translate(const wk_ctr_network *network, const char *model,
                                        const char *dense_file, wk_signature *ports, wk_buf *onnx);
