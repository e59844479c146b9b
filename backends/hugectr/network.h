/* network.h: what a network's JSON says of its inputs: the dense features and the tables. */
#pragma once

#include "base/arena.h"
#include "hugectr/json.h"

typedef struct {
    const char *name;
    int64_t slots;
    int64_t width; /* of a vector */
    bool averages; /* a slot's vectors; otherwise they are summed */
    bool is_localized;
    float missing; /* each element of the vector of a key that the table lacks */
} wk_ctr_embedding;

typedef struct {
    wk_arena arena;
    const char *path;
    json_t *json;
    const json_t *layers;
    size_t first_dense_layer;
    const char *dense_name;
    int64_t dense_width; /* may be 0 */
    wk_ctr_embedding *embeddings;
    size_t table_count;
    int64_t slots; /* of all tables */
} wk_ctr_network;

/* *network starts zeroed. Call wk_ctr_network_fini also after a failure. */
WK_NODISCARD wk_error *wk_ctr_network_init(wk_ctr_network *network, const char *path);
void wk_ctr_network_fini(wk_ctr_network *network);

/* Takes err, and says which layer of which file it is about. NULL stays NULL. */
WK_NODISCARD wk_error *wk_ctr_network_blame(const wk_ctr_network *network, size_t layer,
                                            wk_error *err);
