/* network.c: the layers are the data layer, then the tables, then the dense ones. */
#include "hugectr/network.h"

#include "kit/model.h"

#include <inttypes.h>

static const struct {
    const char *type;
    bool is_localized;
} table_types[] = {
    {"DistributedSlotSparseEmbeddingHash", false},
    {"LocalizedSlotSparseEmbeddingHash", true},
    {"LocalizedSlotSparseEmbeddingOneHot", true},
};

static bool is_table(const json_t *layer, bool *is_localized)
{
    for (size_t i = 0; i < WK_COUNT_OF(table_types); i++) {
        *is_localized = table_types[i].is_localized;
        if (strcmp(wk_json_text(layer, "type"), table_types[i].type) == 0)
            return true;
    }
    return false;
}

static wk_error *read_dense(wk_ctr_network *network, const json_t *data)
{
    if (strcmp(wk_json_text(data, "type"), "Data") != 0)
        return wk_errorf(WK_INVALID_ARG, "expected the first layer to be of type Data");
    const json_t *dense = json_object_get(data, "dense");
    network->dense_name = wk_json_text(dense, "top");
    return dense ? wk_ctr_json_size(dense, "dense_dim", 0, &network->dense_width) : NULL;
}

static wk_error *read_slots(const json_t *data, const json_t *layer, int64_t *slots)
{
    const char *source = NULL;
    WK_TRY(
        wk_ctr_json_text(wk_ctr_json_at(json_object_get(layer, "bottom"), 0), "bottom", &source));
    const json_t *inputs = json_object_get(data, "sparse");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        if (strcmp(wk_json_text(json_array_get(inputs, i), "top"), source) == 0)
            return wk_ctr_json_size(json_array_get(inputs, i), "slot_num", 1, slots);
    return wk_errorf(WK_INVALID_ARG, "its bottom '%s' is not among the Data layer's 'sparse'",
                     source);
}

static wk_error *read_combiner(const json_t *parameters, bool *averages)
{
    const json_t *number = json_object_get(parameters, "combiner");
    const char *name = wk_json_text(parameters, "combiner");
    if (json_is_integer(number) && (json_integer_value(number) & ~1LL) == 0)
        name = json_integer_value(number) ? "mean" : "sum";
    *averages = strcmp(name, "mean") == 0;
    if (*averages || strcmp(name, "sum") == 0)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "expected 'combiner' to be \"sum\" or \"mean\", or 0 or 1");
}

static wk_error *read_table(wk_ctr_embedding *table, const json_t *data, const json_t *layer)
{
    const json_t *parameters = json_object_get(layer, "sparse_embedding_hparam");
    const json_t *given = json_object_get(parameters, "default_emb_vec_value");
    double missing = 0;
    WK_TRY(wk_ctr_json_text(wk_ctr_json_at(json_object_get(layer, "top"), 0), "top", &table->name));
    WK_TRY(read_slots(data, layer, &table->slots));
    WK_TRY(wk_ctr_json_size(parameters, "embedding_vec_size", 1, &table->width));
    WK_TRY(read_combiner(parameters, &table->averages));
    if (given)
        WK_TRY(wk_ctr_json_real(given, "default_emb_vec_value", &missing));
    table->missing = (float)missing;
    if (table->slots * table->width > INT32_MAX)
        return wk_errorf(WK_UNSUPPORTED, "%" PRId64 " slots of %" PRId64 " numbers are too many",
                         table->slots, table->width);
    return NULL;
}

wk_error *wk_ctr_network_init(wk_ctr_network *network, const char *path)
{
    WK_TRY(wk_ctr_json_load(path, &network->json));
    network->layers = json_object_get(network->json, "layers");
    size_t count = json_array_size(network->layers);
    if (!count)
        return wk_errorf(WK_INVALID_ARG, "'%s' is not a HugeCTR network: it has no 'layers'", path);
    network->path = wk_arena_text(&network->arena, wk_str_of(path));
    network->embeddings = wk_arena_array(&network->arena, count, sizeof *network->embeddings);
    if (!network->path || !network->embeddings)
        return wk_error_no_memory();

    const json_t *data = json_array_get(network->layers, 0);
    WK_TRY(wk_ctr_network_blame(network, 0, read_dense(network, data)));
    size_t at = 1;
    for (; at < count; at++) {
        const json_t *layer = json_array_get(network->layers, at);
        wk_ctr_embedding *table = &network->embeddings[network->table_count];
        if (!is_table(layer, &table->is_localized))
            break;
        WK_TRY(wk_ctr_network_blame(network, at, read_table(table, data, layer)));
        network->table_count++;
        network->slots += table->slots;
    }
    network->first_dense_layer = at;
    if (network->table_count)
        return NULL;
    return wk_ctr_network_blame(
        network, 1,
        wk_errorf(WK_UNSUPPORTED, "expected an embedding table after the Data layer: %s, %s or %s",
                  table_types[0].type, table_types[1].type, table_types[2].type));
}

void wk_ctr_network_fini(wk_ctr_network *network)
{
    json_decref(network->json);
    wk_arena_fini(&network->arena);
}

wk_error *wk_ctr_network_blame(const wk_ctr_network *network, size_t layer, wk_error *err)
{
    if (!err)
        return NULL;
    const json_t *entry = json_array_get(network->layers, layer);
    const char *top = json_string_value(wk_ctr_json_at(json_object_get(entry, "top"), 0));
    return wk_error_wrap(err, "'%s', layer %zu (%.80s%s%.80s)", network->path, layer,
                         entry ? wk_json_text(entry, "type") : "missing", top ? ", top " : "",
                         top ? top : "");
}
