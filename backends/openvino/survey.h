/* survey.h: what the C API does not tell of a model, read from its file. Only IR and ONNX files are
 * understood; of any other nothing is promised. */
#pragma once

#include "kit/graph.h"

typedef struct {
    bool runs_straight;    /* its inputs' values cannot decide how long it runs */
    bool keeps_state;      /* from one run to the next */
    bool has_batch_layout; /* every input and output has a layout that starts with N */
} wk_ov_habits;

wk_ov_habits wk_ov_survey(const char *path, const wk_graph *graph);
