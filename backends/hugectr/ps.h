/* ps.h: one model's entry in ps.json, of any release. The file is read at each load, so a model can
 * be added to it while the server runs. */
#pragma once

#include "hugectr/network.h"

typedef struct {
    const char *path; /* borrowed */
    json_t *json;
    const json_t *entry; /* NULL if the file has none for the model */
} wk_ctr_ps;

/* *ps starts zeroed. The caller ends ps->json, also after a failure. */
WK_NODISCARD wk_error *wk_ctr_ps_read(wk_ctr_ps *ps, const char *path, const char *model);

/* The error for a model that has no entry. */
WK_NODISCARD wk_error *wk_ctr_ps_lacks(const wk_ctr_ps *ps, const char *model);

/* Gives the tables their default values, and logs what has no effect. */
WK_NODISCARD wk_error *wk_ctr_ps_apply(const wk_ctr_ps *ps, const char *model,
                                       wk_ctr_network *network, bool has_long_keys);
