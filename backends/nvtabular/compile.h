/* compile.h: gets a model's plan, from the cache or else from whelk_nvtabular. Thread: any. */
#pragma once

#include "nvtabular/plan.h"
#include "python/host/environment.h"

typedef struct {
    const char *folder;       /* the backend's own */
    const char *cache_folder; /* NULL for none */
    wk_py_interpreters interpreters;
} wk_nvt_compiler;

/* *plan starts zeroed; call wk_nvt_plan_fini also after a failure. The error is WK_UNSUPPORTED if
 * the workflow may be sound, so that NVTabular itself could run it. */
WK_NODISCARD wk_error *wk_nvt_compile(const wk_nvt_compiler *compiler, const wk_hosted_model *model,
                                      const char *workflow, wk_nvt_plan *plan);
