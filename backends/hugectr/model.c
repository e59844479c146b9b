/* model.c: the tables come last, so that a mistake in a small file is told at once. */
#include "hugectr/model.h"

#include "hugectr/translate.h"
#include "onnxruntime/providers.h"

#include <inttypes.h>

/* A model's tables are copied into memory while they fit in this. A look-up there waits for no
 * disk, and new files may be written over theirs. */
#define COPIED_BYTES ((size_t)256 << 20)

/* Up to this size of graph, waking other threads for each product costs more than they save. */
#define LIGHT_BYTES ((size_t)256 << 10)

static wk_error *load_dense(wk_ctr_model *model, const wk_hosted_model *hosted,
                            const wk_ort_engine *engine, const char *file)
{
    wk_buf onnx = {0};
    wk_ort_warn_of_accelerators(hosted, false);
    wk_error *err = wk_ctr_translate(&model->network, hosted->name, file, &model->ports, &onnx);
    if (!err) {
        model->labels = model->ports.outputs->dims[1];
        err = wk_error_wrap(wk_ort_session_init_from(&model->session, engine, hosted,
                                                     wk_buf_str(&onnx), onnx.len <= LIGHT_BYTES),
                            "'%s'", model->network.path);
    }
    wk_buf_fini(&onnx);
    return err;
}

static wk_error *load_tables(wk_ctr_model *model, const wk_hosted_model *hosted,
                             const char *const *files)
{
    size_t room = COPIED_BYTES;
    bool maps = false;
    model->tables = calloc(model->network.table_count, sizeof *model->tables);
    if (!model->tables)
        return wk_error_no_memory();
    for (size_t i = 0; i < model->network.table_count; i++) {
        wk_ctr_table *table = &model->tables[model->open_tables++];
        WK_TRY(wk_ctr_table_init(table, &model->network.embeddings[i], files[i],
                                 model->contract.has_long_keys, &room));
        maps |= wk_ctr_table_is_mapped(table);
        if (table->repeats)
            WK_HOST_LOG(WARN,
                        "model '%s': %" PRIu64 " of the %" PRIu64 " rows of '%s' repeat a key%s; "
                        "each key has its first row",
                        hosted->name, table->repeats, table->rows, files[i],
                        model->contract.has_long_keys ? "" : ", in the 32 bits of " WK_CTR_KEYS);
    }
    /* A look-up in a mapped table may wait for the disk, which no event loop should. */
    return maps ? NULL : wk_hosted_model_allow_any_thread(hosted);
}

wk_error *wk_ctr_model_init(wk_ctr_model *model, wk_hosted_model *hosted,
                            const wk_ort_engine *engine, const json_t *settings)
{
    wk_ctr_named named = {0};
    wk_ctr_sources sources = {0};
    WK_TRY(wk_ctr_contract_read(hosted, &model->contract, &named));
    wk_error *err = wk_ctr_sources_init(&sources, &model->network, hosted, settings, &named,
                                        model->contract.has_long_keys);
    if (!err)
        err = load_dense(model, hosted, engine, sources.dense_file);
    if (!err)
        err = load_tables(model, hosted, sources.sparse_files);
    wk_ctr_sources_fini(&sources);
    WK_TRY(err);
    wk_ctr_contract_review(hosted, &model->contract, &model->network, model->labels);
    return wk_ctr_contract_complete(hosted);
}

void wk_ctr_model_fini(wk_ctr_model *model)
{
    for (size_t i = 0; i < model->open_tables; i++)
        wk_ctr_table_fini(&model->tables[i]);
    free(model->tables);
    wk_ort_session_fini(&model->session);
    wk_signature_fini(&model->ports);
    wk_ctr_network_fini(&model->network);
    free(model->contract.output);
}
