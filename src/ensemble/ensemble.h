/* ensemble.h: a model that is a graph of other models. It holds none of them between requests. */
#pragma once

#include "model/model.h"

/* As wk_model_load. Its members are ready by now, or the error names the step that lacks one. */
WK_NODISCARD wk_error *wk_ensemble_load(wk_runtime *runtime, const wk_model_source *source,
                                        wk_model **out);

/* Thread: any. Whether a loaded ensemble still fits the members that are ready now. */
WK_NODISCARD wk_error *wk_ensemble_check(const wk_model *ensemble);
