/* control_flow.h: whether the values in a model's inputs can decide how long it runs. */
#pragma once

#include <stdbool.h>

/* True only if the file is an ONNX model in which no node holds a graph of its own, as Loop, If,
 * Scan and the text-generation operators do. It reads the nodes, and skips the weights. */
bool wk_onnx_runs_straight(const char *path);
