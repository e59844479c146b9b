/* inspect.h: takes one version of a model through the steps of a load, short of its instances, and
 * goes on past each problem. It is for a model whose load has failed, or is not wanted. */
#pragma once

#include "check/findings.h"
#include "model/model.h"

typedef struct {
    wk_runtime *runtime;
    wk_model_source source; /* its config may break the rules */
    bool has_version;       /* else the version's folder is not looked at */
    bool may_start_backend;
    wk_member_finder *find_member;
    void *finder_data;
    wk_findings *findings;
} wk_inspection;

/* Gives the config as far as it got, for the caller to free, and says whether that describes its
 * inputs and outputs. Fails only without memory. */
WK_NODISCARD wk_error *wk_inspect(const wk_inspection *inspection, wk_config **config,
                                  bool *has_tensors);
