/* scorer.c: the look-ups write straight into the tensors that the engine reads. */
#include "hugectr/scorer.h"

#include "onnxruntime/runner.h"

typedef struct {
    wk_buf data;
    int64_t shape[3];
} store;

struct wk_ctr_scorer {
    const wk_ctr_model *model;
    wk_ort_runner *runner;
    size_t port_count;
    wk_tensor *tensors; /* the network's inputs, then its output */
    store *stores;      /* the same */
};

wk_error *wk_ctr_scorer_new(const wk_ctr_model *model, wk_ctr_scorer **out)
{
    wk_ctr_scorer *scorer = wk_zalloc(sizeof *scorer);
    if (!scorer)
        return wk_error_no_memory();
    size_t count = model->ports.input_count + 1;
    scorer->model = model;
    scorer->tensors = calloc(count, sizeof *scorer->tensors);
    scorer->stores = calloc(count, sizeof *scorer->stores);
    wk_error *err = scorer->tensors && scorer->stores
                        ? wk_ort_runner_new(&model->session, &model->ports, &scorer->runner)
                        : wk_error_no_memory();
    if (err) {
        wk_ctr_scorer_free(scorer);
        return err;
    }
    scorer->port_count = count;
    *out = scorer;
    return NULL;
}

void wk_ctr_scorer_free(wk_ctr_scorer *scorer)
{
    if (!scorer)
        return;
    wk_ort_runner_free(scorer->runner);
    for (size_t i = 0; i < scorer->port_count; i++)
        wk_buf_fini(&scorer->stores[i].data);
    free(scorer->stores);
    free(scorer->tensors);
    free(scorer);
}

/* The tensor lies at `data`, or if that is NULL in the port's own store. */
static wk_error *prepare(wk_ctr_scorer *scorer, size_t index, const wk_port *port, size_t count,
                         void *data)
{
    store *own = &scorer->stores[index];
    size_t size = count * sizeof(float);
    own->shape[0] = (int64_t)count;
    for (size_t i = 1; i < port->rank; i++) {
        own->shape[i] = port->dims[i];
        size *= (size_t)port->dims[i];
    }
    data = data ? data : wk_buf_reserve(&own->data, size);
    scorer->tensors[index] = (wk_tensor){.present = true,
                                         .placed = true,
                                         .shape = own->shape,
                                         .rank = port->rank,
                                         .data = data,
                                         .size = size};
    return data ? NULL : wk_error_no_memory();
}

wk_error *wk_ctr_score(wk_ctr_scorer *scorer, wk_ctr_samples *samples, const float **scores)
{
    const wk_ctr_model *model = scorer->model;
    const wk_signature *ports = &model->ports;
    size_t tables = model->network.table_count;
    *scores = NULL;
    if (!samples->count)
        return NULL;
    for (size_t i = 0; i < tables; i++) {
        wk_ctr_column *column = &samples->columns[i];
        WK_TRY(prepare(scorer, i, &ports->inputs[i], samples->count, NULL));
        wk_ctr_query query = {.table = &model->tables[i],
                              .keys = (void *)column->keys.ptr,
                              .key_count = column->keys.len / sizeof(uint64_t),
                              .counts = (const void *)column->counts.ptr,
                              .slots = column->counts.len / sizeof(uint32_t),
                              .vectors = scorer->tensors[i].data};
        WK_TRY(wk_ctr_look_up(&query));
    }
    if (ports->input_count > tables)
        WK_TRY(prepare(scorer, tables, &ports->inputs[tables], samples->count, samples->dense.ptr));
    WK_TRY(prepare(scorer, ports->input_count, ports->outputs, samples->count, NULL));

    wk_tensor *output = &scorer->tensors[ports->input_count];
    wk_error *err = wk_ort_runner_calls.run(scorer->runner, scorer->tensors, output);
    wk_ort_runner_calls.finish(scorer->runner);
    *scores = output->data;
    return err;
}

void wk_ctr_scorer_trim(wk_ctr_scorer *scorer)
{
    for (size_t i = 0; i < scorer->port_count; i++)
        wk_ctr_scratch_clear(&scorer->stores[i].data);
}
