/* samples.c: see samples.h. The rows come from perf/data.h. */
#include "tune/samples.h"

#include "base/element.h"
#include "tune/tensors.h"

#define MADE_UP_REQUESTS 4U

static bool is_integer(wk_type type)
{
    return wk_type_is_signed(type) || wk_type_is_unsigned(type);
}

static bool is_random(const wk_perf_settings *settings)
{
    return !settings->data_path_count && !settings->zero_data;
}

bool wk_samples_have_random_integers(const wk_perf_settings *settings,
                                     const Inference__ModelConfig *config)
{
    for (size_t i = 0; is_random(settings) && i < config->n_input; i++)
        if (is_integer((wk_type)config->input[i]->data_type))
            return true;
    return false;
}

static void keep_lowest_bits(const wk_client_tensor *tensor)
{
    char *bytes = (char *)tensor->data.ptr;
    for (size_t i = 0; i < tensor->data.len; i++)
        bytes[i] = (char)(i % wk_type_size(tensor->type) ? 0 : bytes[i] & 1);
}

/* Gives one input its own values in each step: a tensor as long as all of them is made and cut. */
static wk_error *vary_input(wk_perf_data *data, size_t input, bool small_integers)
{
    wk_client_tensor first = data->steps[0].tensors[input];
    uint64_t elements;
    if (!first.name || !wk_shape_elements(first.dims, first.rank, &elements))
        return NULL;
    int64_t length = (int64_t)(elements * data->step_count);
    Inference__ModelInput flat = *data->config->input[input];
    flat.dims = &length;
    flat.n_dims = 1;
    Inference__ModelInput *inputs[] = {&flat};
    Inference__ModelConfig config = {.n_input = 1, .input = inputs};
    wk_perf_settings settings = *data->settings;
    settings.shape_count = 0;

    /* Every first input gets the same values, so each one starts at another of the rows. */
    wk_perf_data all = {.settings = &settings, .config = &config, .arena = data->arena};
    WK_TRY(wk_perf_data_read(&all));
    const wk_client_tensor *values = all.steps[0].tensors;
    if (small_integers && is_integer(first.type))
        keep_lowest_bits(values);
    for (size_t i = 0; i < data->step_count; i++) {
        first.data.ptr = values->data.ptr + (i + input) % data->step_count * first.data.len;
        data->steps[i].tensors[input] = first;
    }
    return NULL;
}

static wk_error *vary(wk_perf_data *data, bool small_integers)
{
    while (data->step_count < MADE_UP_REQUESTS * data->settings->batch_size)
        if (!wk_perf_data_add_step(data, false))
            return wk_error_no_memory();
    for (size_t i = 0; i < data->config->n_input; i++)
        WK_TRY(vary_input(data, i, small_integers));
    return NULL;
}

static wk_error *pack_input(const wk_perf_data *data, size_t first_step, size_t input, wk_buf *out)
{
    wk_client_tensor tensor = data->steps[first_step].tensors[input];
    const Inference__ModelInput *declared = data->config->input[input];
    bool is_batched = data->config->max_batch_size > 0 && !declared->is_shape_tensor;
    uint32_t rows = is_batched ? data->settings->batch_size : 1;
    int64_t *dims = wk_arena_array(data->arena, tensor.rank + 1, sizeof *dims);
    if (!dims)
        return wk_error_no_memory();
    dims[0] = rows;
    for (size_t i = 0; i < tensor.rank; i++)
        dims[i + is_batched] = tensor.dims[i];

    wk_buf joined = {0};
    for (size_t i = 0; i < rows; i++) {
        const wk_client_tensor *row =
            &data->steps[(first_step + i) % data->step_count].tensors[input];
        if (!row->name != !tensor.name || row->rank != tensor.rank ||
            (row->rank && memcmp(row->dims, tensor.dims, row->rank * sizeof *dims) != 0)) {
            wk_buf_fini(&joined);
            return wk_errorf(WK_INVALID_ARG,
                             "the rows of one request must have one shape, and those of input '%s' "
                             "differ in the data; use --batch-size 1",
                             declared->name);
        }
        wk_buf_add_str(&joined, row->data);
    }
    tensor.dims = dims;
    tensor.rank += is_batched;
    tensor.data = wk_buf_str(&joined);
    if (tensor.name)
        wk_tensors_pack(&tensor, out);
    out->failed |= joined.failed;
    wk_buf_fini(&joined);
    return NULL;
}

static wk_error *pack_all(wk_perf_data *data, bool small_integers, wk_buf *out)
{
    WK_TRY(wk_perf_data_read(data));
    if (is_random(data->settings))
        WK_TRY(vary(data, small_integers));
    for (size_t step = 0; step < data->step_count; step += data->settings->batch_size) {
        for (size_t i = 0; i < data->config->n_input; i++)
            WK_TRY(pack_input(data, step, i, out));
        wk_tensors_end_list(false, out);
    }
    return out->failed ? wk_error_no_memory() : NULL;
}

wk_error *wk_samples_pack(const wk_perf_settings *settings, const Inference__ModelConfig *config,
                          bool small_integers, wk_buf *out)
{
    wk_arena arena = {0};
    wk_perf_data data = {.settings = settings, .config = config, .arena = &arena};
    wk_error *err = pack_all(&data, small_integers, out);
    wk_arena_fini(&arena);
    return err;
}
