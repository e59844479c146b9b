/* cache.h: plans kept on disk, each under the digest of all that it was compiled from.
 * Nothing here fails a load: what goes wrong is logged. Thread: any, and any process. */
#pragma once

#include "nvtabular/plan.h"

/* Of the job's text, and of the files in the workflow's folder and in the compiler's. */
WK_NODISCARD wk_error *wk_nvt_cache_key(const char *job, const char *workflow, const char *compiler,
                                        wk_digest *out);

/* The folder that the setting names, or else the user's. NULL for none. The caller frees it. */
char *wk_nvt_cache_folder(const char *setting);

/* Whether the folder had a sound plan. *plan starts zeroed, and otherwise stays so. */
bool wk_nvt_cache_get(const char *folder, wk_digest key, const char *model, wk_nvt_plan *plan);

/* Also removes the plans that have not been used for a month. */
void wk_nvt_cache_put(const char *folder, wk_digest key, const char *model,
                      const wk_nvt_plan *plan);
