/* control_flow.h: whether the values in a model's inputs can decide how long it runs. */
#pragma once

#include "base/str.h"

/* True only if the bytes are an ONNX model in which no node holds a graph of its own, as Loop, If,
 * Scan and the text-generation operators do. */
bool wk_onnx_runs_straight(wk_str model);
