#include "ensemble/ensemble.h"

/* PLACEHOLDER */
#pragma GCC diagnostic ignored "-Wunused-parameter"
wk_error *wk_ensemble_load(wk_runtime *runtime, const wk_model_source *source, wk_model **out)
{
    *out = NULL;
    return wk_errorf(WK_UNSUPPORTED, "not built");
}
wk_error *wk_ensemble_check(const wk_model *ensemble)
{
    return NULL;
}
