/* requests.c: see requests.h. One region of shared memory holds every request's inputs, and a
 * slot for the outputs of each request in flight. Beyond the limits below, requests share slots. */
#include "perf/requests.h"

#define DEFAULT_SEQUENCE_LENGTH 20
#define MAX_SLOTS ((uint64_t)1024)
#define MAX_SLOT_BYTES ((uint64_t)16 << 20) /* all together; a container's /dev/shm has 64 MB */
#define SPAN_ALIGNMENT ((size_t)64)

static const wk_client_tensor *item_of(const wk_perf_data *data, size_t step, size_t input)
{
    return &data->steps[step % data->step_count].tensors[input];
}

static bool same_form(const wk_client_tensor *a, const wk_client_tensor *b)
{
    if (!a->name || !b->name)
        return !a->name && !b->name;
    return a->rank == b->rank &&
           (!a->rank || memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0);
}

/* Leaves the name NULL for an input that these steps leave out. */
static wk_error *gather(const wk_perf_data *data, size_t first_step, size_t input,
                        wk_client_tensor *out)
{
    const Inference__ModelInput *declared = data->config->input[input];
    const wk_client_tensor *first = item_of(data, first_step, input);
    uint32_t batch_size = data->settings->batch_size;
    size_t size = 0;
    for (size_t i = 0; i < batch_size; i++) {
        const wk_client_tensor *item = item_of(data, first_step + i, input);
        if (!same_form(first, item) ||
            (declared->is_shape_tensor && !wk_str_eq(first->data, item->data)))
            return wk_errorf(WK_INVALID_ARG,
                             "steps %zu and %zu of the data cannot share a batch, since they "
                             "differ in the shape of input '%s'; use -b 1",
                             first_step, (first_step + i) % data->step_count, declared->name);
        size += item->data.len;
    }
    *out = *first;
    if (!first->name || !data->config->max_batch_size || declared->is_shape_tensor)
        return NULL;
    if (size > WK_PERF_MAX_TENSOR_SIZE)
        return wk_errorf(WK_INVALID_ARG, "a batch of input '%s' would take over %zu bytes",
                         first->name, WK_PERF_MAX_TENSOR_SIZE);

    int64_t *dims = wk_arena_array(data->arena, ++out->rank, sizeof *dims);
    char *bytes = wk_arena_alloc(data->arena, batch_size > 1 ? size : 0);
    if (!dims || !bytes)
        return wk_error_no_memory();
    dims[0] = batch_size;
    for (size_t i = 0; i < first->rank; i++)
        dims[i + 1] = first->dims[i];
    out->dims = dims;
    if (batch_size == 1 || size == 0)
        return NULL;
    out->data = (wk_str){bytes, size};
    for (size_t i = 0; i < batch_size; i++) {
        wk_str item = item_of(data, first_step + i, input)->data;
        bytes = mempcpy(bytes, item.ptr, item.len);
    }
    return NULL;
}

static wk_error *make_batches(wk_perf_requests *requests, const wk_perf_data *data)
{
    const Inference__ModelConfig *config = data->config;
    size_t batch_size = data->settings->batch_size;
    size_t count = (data->step_count + batch_size - 1) / batch_size;
    requests->items = wk_arena_array(data->arena, count, sizeof *requests->items);
    wk_client_output *wanted = wk_arena_array(data->arena, config->n_output, sizeof *wanted);
    if (!requests->items || !wanted)
        return wk_error_no_memory();
    requests->count = count;
    for (size_t i = 0; i < config->n_output; i++)
        wanted[i].name = config->output[i]->name;
    for (size_t i = 0; i < count; i++) {
        wk_client_tensor *inputs = wk_arena_array(data->arena, config->n_input, sizeof *inputs);
        if (!inputs)
            return wk_error_no_memory();
        wk_inference *request = &requests->items[i];
        *request = (wk_inference){.model = data->settings->model,
                                  .inputs = inputs,
                                  .wanted = wanted,
                                  .wanted_count = config->n_output};
        for (size_t input = 0; input < config->n_input; input++) {
            WK_TRY(gather(data, i * batch_size, input, &inputs[request->input_count]));
            request->input_count += inputs[request->input_count].name != NULL;
        }
    }
    return NULL;
}

static wk_error *find_streams(wk_perf_requests *requests, const wk_perf_data *data)
{
    requests->streams = wk_arena_array(data->arena, data->step_count, sizeof *requests->streams);
    if (!requests->streams)
        return wk_error_no_memory();
    for (size_t i = 0; i < data->step_count; i++) {
        if (data->steps[i].starts_stream)
            requests->streams[requests->stream_count++].first = i;
        requests->streams[requests->stream_count - 1].count++;
    }
    requests->sequence_length = data->settings->sequence_length;
    if (!requests->sequence_length && !data->from_json)
        requests->sequence_length = DEFAULT_SEQUENCE_LENGTH;
    return NULL;
}

/* ---- Shared memory ---- */

static wk_client_span take_span(const wk_perf_requests *requests, uint64_t size, uint64_t *end)
{
    wk_client_span span = {size ? requests->region.name : NULL, *end, size};
    *end += wk_align_up(size, SPAN_ALIGNMENT);
    return span;
}

static uint64_t output_size(wk_perf_requests *requests, const wk_perf_data *data,
                            const Inference__ModelOutput *output)
{
    uint64_t elements;
    uint64_t size = (uint64_t)wk_type_size((wk_type)output->data_type) * data->settings->batch_size;
    if (size && wk_shape_elements(output->dims, output->n_dims, &elements) &&
        !__builtin_mul_overflow(size, elements, &size) && size <= (uint64_t)1 << 40)
        return size;
    requests->uses_output_room = true;
    return data->settings->output_room;
}

static wk_error *lay_out(wk_perf_requests *requests, const wk_perf_data *data, uint64_t *end)
{
    size_t count = data->config->n_output;
    uint64_t slot_size = SPAN_ALIGNMENT;
    for (size_t i = 0; i < count; i++)
        slot_size += output_size(requests, data, data->config->output[i]);
    uint64_t most = WK_MIN(MAX_SLOTS, MAX_SLOT_BYTES / slot_size);
    uint64_t slots = WK_MIN(most, data->settings->lanes);
    requests->slot_count = slots ? slots : 1;
    wk_client_span *outputs =
        wk_arena_array(data->arena, requests->slot_count * count, sizeof *outputs);
    if (!outputs)
        return wk_error_no_memory();
    for (size_t slot = 0; slot < requests->slot_count; slot++)
        for (size_t i = 0; i < count; i++)
            outputs[slot * count + i] =
                take_span(requests, output_size(requests, data, data->config->output[i]), end);
    for (wk_inference *item = requests->items; item < requests->items + requests->count; item++) {
        wk_client_span *inputs = wk_arena_array(data->arena, item->input_count, sizeof *inputs);
        if (!inputs)
            return wk_error_no_memory();
        for (size_t i = 0; i < item->input_count; i++)
            inputs[i] = take_span(requests, item->inputs[i].data.len, end);
        item->input_spans = inputs;
        item->wanted_spans = outputs;
    }
    return NULL;
}

static wk_error *share(wk_perf_requests *requests, wk_client *client, const wk_perf_data *data)
{
    wk_perf_region *region = &requests->region;
    uint64_t size = 0;
    WK_TRY(lay_out(requests, data, &size));
    WK_TRY(
        wk_perf_region_open(region, data->settings->shared_memory, WK_MAX(size, SPAN_ALIGNMENT)));
    for (wk_inference *item = requests->items; item < requests->items + requests->count; item++)
        for (size_t i = 0; i < item->input_count; i++)
            WK_TRY(wk_perf_region_write(region, item->input_spans[i].offset, item->inputs[i].data));
    return wk_perf_region_register(region, client);
}

wk_error *wk_perf_requests_init(wk_perf_requests *requests, wk_client *client,
                                const wk_perf_model *model, const wk_perf_data *data)
{
    WK_TRY(make_batches(requests, data));
    if (model->has_sequences)
        WK_TRY(find_streams(requests, data));
    if (data->settings->shared_memory != WK_PERF_MESSAGES)
        WK_TRY(share(requests, client, data));
    for (size_t i = 0; !model->has_sequences && i < requests->count; i++)
        WK_TRY(wk_client_encode(client, &requests->items[i]));
    return NULL;
}

wk_error *wk_perf_requests_fini(wk_perf_requests *requests, wk_client *client)
{
    for (size_t i = 0; i < requests->count; i++)
        wk_inference_fini(&requests->items[i]);
    wk_error *err = wk_perf_region_close(&requests->region, client);
    *requests = (wk_perf_requests){0};
    return err;
}
