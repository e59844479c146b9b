/* infer.c: see infer.h. A request names no datatype and no batch dimension, and may leave out its
 * shapes and sizes; those come from the model. */
#include "frontend/v1/infer.h"

#include "base/proto_wire.h"

#include <inttypes.h>

#define MAX_NAMES_LISTED 16U

/* The most that the classes may take of a header, and what one takes beside its label. */
#define MAX_LINE_CLASSES_SIZE ((size_t)48 << 10)
#define LINE_CLASS_SIZE ((size_t)72)

wk_error *wk_v1_open_error(wk_error *err, wk_str model)
{
    static const char words[] = "Request for unknown model: ";
    if (!err || strncmp(err->message, words, sizeof words - 1) != 0)
        return err;
    wk_error *reworded = wk_errorf(WK_UNAVAILABLE, "Inference request for unknown model '%.*s': %s",
                                   WK_STR_ARG(model), err->message + sizeof words - 1);
    wk_error_free(err);
    return reworded;
}

/* ---- Inputs ---- */

static WK_COLD wk_error *unknown_input(const WHELK_ModelInfo *model, wk_str name)
{
    wk_error *err = wk_errorf(WK_INVALID_ARG,
                              "unexpected inference input '%.*s' for model '%s'. Its inputs are [",
                              WK_STR_ARG(name), model->name);
    for (uint32_t i = 0; i < WK_MIN(model->input_count, MAX_NAMES_LISTED); i++)
        err = wk_error_append(err, "%s'%s'", i ? ", " : "", model->inputs[i].name);
    return wk_error_append(err, "%s]", model->input_count > MAX_NAMES_LISTED ? ", ..." : "");
}

/* Inputs mostly come in the model's order, so the search starts at their place in the request. */
static const WHELK_TensorInfo *find_input(const WHELK_ModelInfo *model, wk_str name, uint32_t at)
{
    for (uint32_t tried = 0; tried < model->input_count; tried++, at++) {
        if (at >= model->input_count)
            at = 0;
        if (wk_str_eq(name, wk_str_of(model->inputs[at].name)))
            return &model->inputs[at];
    }
    return NULL;
}

/* Sets all of shape but the batch. */
static wk_error *find_shape(const WHELK_ModelInfo *model, const WHELK_TensorInfo *info,
                            const wk_v1_tensor *input, int64_t *shape)
{
    uint32_t first = model->max_batch_size > 0;
    const int64_t *declared = info->shape + first;
    uint32_t rank = info->rank - first;
    bool fits = !input->rank || input->rank == rank;
    for (uint32_t i = 0; fits && i < rank; i++) {
        int64_t size = shape[first + i] = input->rank ? input->dims[i] : declared[i];
        fits = size >= 0 && (declared[i] < 0 || declared[i] == size);
    }
    if (fits)
        return NULL;
    if (!input->rank)
        return wk_errorf(WK_INVALID_ARG,
                         "model supports variable-size for input '%s', request must specify input "
                         "shape for model '%s': its dims are %s",
                         info->name, model->name, wk_shape_text(declared, rank).text);
    return wk_errorf(
        WK_INVALID_ARG, "unexpected shape for input '%s' for model '%s'. Expected %s, got %s%s",
        info->name, model->name, wk_shape_text(declared, rank).text,
        wk_shape_text(input->dims, input->rank).text, first ? "; dims leave out the batch" : "");
}

static wk_error *find_size(const WHELK_ModelInfo *model, const WHELK_TensorInfo *info,
                           const wk_v1_tensor *input, const int64_t *shape, uint64_t *size)
{
    wk_type type = (wk_type)info->datatype;
    uint64_t count;
    if (!wk_shape_elements(shape, info->rank, &count) ||
        __builtin_mul_overflow(count, wk_type_size(type), size))
        return wk_errorf(WK_INVALID_ARG, "input '%s' for model '%s' is too large: its shape is %s",
                         info->name, model->name, wk_shape_text(shape, info->rank).text);
    if (type == WK_TYPE_BYTES) {
        *size = input->batch_byte_size;
        if (count && !*size)
            return wk_errorf(
                WK_INVALID_ARG,
                "input '%s' for model '%s' holds strings, so it needs a batch_byte_size",
                info->name, model->name);
    }
    if (!input->batch_byte_size || input->batch_byte_size == *size)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "specific batch-byte-size for input '%s' does not match expected byte-size "
                     "calculated from shape and datatype for model '%s': expected %" PRIu64
                     ", got %" PRIu64,
                     info->name, model->name, *size, input->batch_byte_size);
}

static wk_error *take_data(const WHELK_ModelInfo *model, const char *name, wk_v1_data *data,
                           uint64_t size, wk_str *out)
{
    if (data->field) {
        if (!wk_proto_take_bytes(&data->rest, data->field, out))
            return wk_errorf(WK_INVALID_ARG,
                             "expected tensor data for input '%s' for model '%s': raw_input needs "
                             "an entry for each input that is not in shared memory",
                             name, model->name);
        if (out->len == size)
            return NULL;
        return wk_errorf(WK_INVALID_ARG,
                         "unexpected size %zu for input '%s', expecting %" PRIu64 " for model '%s'",
                         out->len, name, size, model->name);
    }
    if (size > data->rest.len)
        return wk_errorf(WK_INVALID_ARG,
                         "unexpected size for input '%s', expecting %" PRIu64
                         " bytes for model '%s': only %zu are left of the body",
                         name, size, model->name, data->rest.len);
    *out = (wk_str){data->rest.ptr, size};
    data->rest = (wk_str){out->ptr + size, data->rest.len - size};
    return NULL;
}

static wk_error *add_input(wk_call *call, const wk_v1_tensor *input, uint32_t place,
                           uint64_t batch_size, wk_v1_data *data)
{
    const WHELK_ModelInfo *model = wk_call_model(call);
    const WHELK_TensorInfo *info = find_input(model, input->name, place);
    if (!info)
        return unknown_input(model, input->name);
    int64_t *shape = wk_arena_alloc(wk_call_arena(call), (info->rank + 1) * sizeof *shape);
    if (!shape)
        return wk_error_no_memory();
    shape[0] = (int64_t)batch_size;
    uint64_t size = 0;
    WK_TRY(find_shape(model, info, input, shape));
    WK_TRY(find_size(model, info, input, shape, &size));

    wk_type type = (wk_type)info->datatype;
    if (!input->shared.region.ptr) {
        wk_str bytes = WK_STR("");
        WK_TRY(take_data(model, info->name, data, size, &bytes));
        return wk_call_add_input(call, input->name, type, shape, info->rank, bytes);
    }
    if (input->shared.byte_size != size)
        return wk_errorf(WK_INVALID_ARG,
                         "unexpected shared-memory size %" PRIu64
                         " for input '%s', expecting %" PRIu64 " for model '%s'",
                         input->shared.byte_size, info->name, size, model->name);
    return wk_call_add_shared_input(call, input->name, type, shape, info->rank, input->shared);
}

static wk_error *add_inputs(wk_call *call, const wk_v1_header *header, wk_v1_data data)
{
    uint32_t place = 0;
    for (const wk_v1_tensor *input = header->inputs.first; input; input = input->next)
        WK_TRY(add_input(call, input, place++, header->batch_size, &data));
    wk_str extra = data.field ? WK_STR("") : data.rest;
    while (data.field && !extra.len && wk_proto_take_bytes(&data.rest, data.field, &extra))
        continue;
    if (!extra.len)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "unexpected additional input data for model '%s': %zu bytes belong to none of "
                     "the request's %" PRIu32 " inputs",
                     wk_call_model(call)->name, extra.len, place);
}

/* ---- The rest of a request ---- */

static wk_error *add_output(wk_call *call, const wk_v1_tensor *output)
{
    if (!output->shared.region.ptr)
        return wk_call_add_output(
            call, output->name,
            (wk_output_options){.classes = output->classes, .lists_classes = true});
    if (output->classes)
        return wk_errorf(WK_INVALID_ARG,
                         "output '%.*s' has both cls and shared_memory, but classes come back in "
                         "the response; leave one out",
                         WK_STR_ARG(output->name));
    return wk_call_add_shared_output(call, output->name, output->shared);
}

static wk_error *set_number(wk_call *call, wk_str name, uint64_t value)
{
    return value ? wk_call_set_parameter(
                       call,
                       &(wk_parameter){.name = name, .type = WK_PARAMETER_UINT, .as_uint = value})
                 : NULL;
}

static wk_error *set_flag(wk_call *call, wk_str name, bool value)
{
    return value ? wk_call_set_parameter(
                       call,
                       &(wk_parameter){.name = name, .type = WK_PARAMETER_BOOL, .as_bool = true})
                 : NULL;
}

static wk_error *set_options(wk_call *call, const wk_v1_header *header)
{
    char id[WK_DECIMAL_MAX];
    if (header->id)
        WK_TRY(wk_call_set_id(call, (wk_str){id, (size_t)(wk_print_u64(id, header->id) - id)}));
    WK_TRY(set_number(call, WK_STR("sequence_id"), header->correlation_id));
    WK_TRY(set_flag(call, WK_STR("sequence_start"), header->flags & WK_V1_SEQUENCE_START));
    WK_TRY(set_flag(call, WK_STR("sequence_end"), header->flags & WK_V1_SEQUENCE_END));
    WK_TRY(set_number(call, WK_STR("priority"), header->priority));
    return set_number(call, WK_STR("timeout"), header->timeout_us);
}

wk_error *wk_v1_apply(wk_call *call, const wk_v1_header *header, wk_v1_data data, wk_v1_echo *echo)
{
    const WHELK_ModelInfo *model = wk_call_model(call);
    *echo = (wk_v1_echo){.id = header->id,
                         .batch_size = header->batch_size,
                         .batched = model->max_batch_size > 0,
                         .wants_outputs = header->outputs.count > 0};
    if (model->decoupled)
        return wk_errorf(WK_UNSUPPORTED,
                         "model '%s' is decoupled, and the v1 API has one response for each "
                         "request; call it by the v2 API's ModelStreamInfer or generate_stream",
                         model->name);
    if (header->batch_size < 1)
        return wk_errorf(WK_INVALID_ARG, "inference request batch-size must be >= 1 for '%s'",
                         model->name);
    if (header->batch_size > (uint64_t)WK_MAX(model->max_batch_size, 1))
        return wk_errorf(WK_INVALID_ARG,
                         "inference request batch-size must be <= %d for '%s', got %" PRIu64 "%s",
                         model->max_batch_size, model->name, header->batch_size,
                         echo->batched ? "" : "; a model that does not batch takes batch_size 1");
    WK_TRY(set_options(call, header));
    WK_TRY(add_inputs(call, header, data));
    for (const wk_v1_tensor *output = header->outputs.first; output; output = output->next)
        WK_TRY(add_output(call, output));
    return NULL;
}

/* ---- The response ---- */

static void put_raw(wk_v1_writer *w, const wk_output *output, bool batched)
{
    size_t first = batched && output->rank;
    size_t size = output->shared ? output->shared_size : output->data.len;
    size_t mark = wk_v1_open(w, WK_V1_KEY("raw", 2));
    if (output->rank > first)
        wk_v1_put_integers(w, WK_V1_KEY("dims", 1), output->shape + first, output->rank - first);
    if (size)
        wk_v1_put_unsigned(w, WK_V1_KEY("batch_byte_size", 2), size);
    wk_v1_close(w, mark);
}

static void put_classes(wk_v1_writer *w, const wk_classes *classes)
{
    const wk_class *item = classes->items;
    for (size_t row = 0; row < classes->rows; row++) {
        size_t row_mark = wk_v1_open(w, WK_V1_KEY("batch_classes", 3));
        for (size_t i = 0; i < classes->per_row; i++, item++) {
            size_t mark = wk_v1_open(w, WK_V1_KEY("cls", 1));
            if (item->index)
                wk_v1_put_unsigned(w, WK_V1_KEY("idx", 1), item->index);
            if (item->value != 0)
                wk_v1_put_float(w, WK_V1_KEY("value", 2), (float)item->value);
            if (item->label && *item->label)
                wk_v1_put_string(w, WK_V1_KEY("label", 3), wk_str_of(item->label));
            wk_v1_close(w, mark);
        }
        wk_v1_close(w, row_mark);
    }
}

static bool classes_fit_a_line(const wk_result *result)
{
    size_t size = 0;
    for (size_t i = 0; i < result->output_count; i++) {
        const wk_classes *classes = result->outputs[i].classes;
        for (size_t at = 0; classes && at < classes->rows * classes->per_row; at++) {
            const char *label = classes->items[at].label;
            size += LINE_CLASS_SIZE + (label ? 4 * strlen(label) : 0);
            if (size > MAX_LINE_CLASSES_SIZE)
                return false;
        }
    }
    return true;
}

void wk_v1_put_response(wk_v1_writer *w, const wk_result *result, const wk_v1_echo *echo)
{
    if (result) {
        wk_v1_put_string(w, WK_V1_KEY("model_name", 1), result->model_name);
        if (result->model_version)
            wk_v1_put_signed(w, WK_V1_KEY("model_version", 2), result->model_version);
        wk_v1_put_unsigned(w, WK_V1_KEY("batch_size", 3), echo->batch_size);
        bool has_classes = w->form != WK_V1_LINE || classes_fit_a_line(result);
        for (size_t i = 0; i < wk_v1_output_count(result, echo); i++) {
            const wk_output *output = &result->outputs[i];
            size_t mark = wk_v1_open(w, WK_V1_KEY("output", 4));
            wk_v1_put_string(w, WK_V1_KEY("name", 1), output->name);
            if (!output->classes)
                put_raw(w, output, echo->batched);
            else if (has_classes)
                put_classes(w, output->classes);
            wk_v1_close(w, mark);
        }
    }
    if (echo->id)
        wk_v1_put_unsigned(w, WK_V1_KEY("id", 5), echo->id);
}
