/* operators.h: the types of operator that have a translation. */
#pragma once

#include "caffe2/step.h"

/* Fails with every type in the nets that has none, and the place where each first stands. */
WK_NODISCARD wk_error *wk_c2_check_types(const wk_c2_net *nets, size_t count);

/* Whether the net has operators, and all are fills. */
bool wk_c2_only_fills(const wk_c2_net *net);

/* For an operator of a net that has passed wk_c2_check_types. Sets step->output. */
WK_NODISCARD wk_error *wk_c2_translate_step(wk_c2_step *step);
