#include "model/model.h"

/* PLACEHOLDER */
#pragma GCC diagnostic ignored "-Wunused-parameter"
bool wk_model_can_regroup(const wk_model *model, const wk_config *config)
{
    return false;
}
wk_error *wk_model_regroup(wk_model *model, const wk_config *config)
{
    return NULL;
}
