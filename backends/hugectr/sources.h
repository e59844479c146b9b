/* sources.h: finds a model's files. HugeCTR's releases name them in ps.json, in --backend-config,
 * in the network's JSON or in the model's parameters, always by the paths of the machine that wrote
 * them. */
#pragma once

#include "hugectr/network.h"
#include "kit/model.h"

typedef struct {
    wk_arena arena;
    const char *dense_file;
    const char **sparse_files; /* one for each of the network's tables */
} wk_ctr_sources;

/* What the model's parameters say of its files. Each is NULL if they do not. */
typedef struct {
    const char *network_file;
    const char *dense_file;
    const char *sparse_files; /* with commas between them */
} wk_ctr_named;

/* Also reads the network, and gives its tables the default values of ps.json. `settings` are the
 * backend's. *sources and *network start zeroed, and the caller ends them also after a failure. */
WK_NODISCARD wk_error *wk_ctr_sources_init(wk_ctr_sources *sources, wk_ctr_network *network,
                                           const wk_hosted_model *model, const json_t *settings,
                                           const wk_ctr_named *named, bool has_long_keys);
void wk_ctr_sources_fini(wk_ctr_sources *sources);
