/* result.c: see result.h. A backend's word on an output is checked before anything relies on it. */
#include "frontend/result.h"

#include "base/pool.h"
#include "frontend/allocator.h"
#include "frontend/classify.h"
#include "net/body.h"
#include "net/budget.h"

#include <inttypes.h>
#include <stdalign.h>

#define SMALLEST_BUFFER ((size_t)4 << 10)

/* Every protocol copies a smaller output, and the copy is counted. */
#define SMALLEST_LENT ((size_t)512)

typedef struct {
    wk_result result;
    alignas(WK_ARENA_ALIGNMENT) char storage[1792];
} result_block;

static wk_pool blocks = WK_POOL_INIT(sizeof(result_block));

wk_result *wk_result_new(void)
{
    result_block *block = wk_pool_get(&blocks);
    if (!block)
        return NULL;
    block->result = (wk_result){0};
    wk_arena_init(&block->result.arena, block->storage, sizeof block->storage);
    return &block->result;
}

void wk_result_free(wk_result *result)
{
    if (!result)
        return;
    if (result->response)
        wk_api_ignore(TRITONSERVER_InferenceResponseDelete(result->response));
    for (size_t i = 0; result->is_unpinned && i < result->output_count; i++)
        wk_buffer_unref(result->outputs[i].buffer);
    if (result->sample)
        wk_sample_unref(result->sample);
    wk_error_free(result->error);
    wk_arena_fini(&result->arena);
    wk_pool_put(&blocks, WK_CONTAINER_OF(result, result_block, result));
}

void wk_result_unpin(wk_result *result)
{
    if (!result->response)
        return;
    for (size_t i = 0; i < result->output_count; i++)
        wk_buffer_ref(result->outputs[i].buffer);
    result->is_unpinned = true;
    wk_api_ignore(TRITONSERVER_InferenceResponseDelete(result->response));
    result->response = NULL;
}

static wk_error *read_parameter(TRITONSERVER_InferenceResponse *response, uint32_t index,
                                wk_parameter *out)
{
    const char *name;
    TRITONSERVER_ParameterType type;
    const void *value;
    WK_TRY(wk_api(TRITONSERVER_InferenceResponseParameter(response, index, &name, &type, &value)));
    switch (type) {
    case TRITONSERVER_PARAMETER_BOOL:
        *out = (wk_parameter){.type = WK_PARAMETER_BOOL, .as_bool = *(const bool *)value};
        break;
    case TRITONSERVER_PARAMETER_INT:
        *out = (wk_parameter){.type = WK_PARAMETER_INT, .as_int = *(const int64_t *)value};
        break;
    case TRITONSERVER_PARAMETER_DOUBLE:
        *out = (wk_parameter){.type = WK_PARAMETER_DOUBLE, .as_double = *(const double *)value};
        break;
    case TRITONSERVER_PARAMETER_STRING:
        *out = (wk_parameter){.type = WK_PARAMETER_STRING, .as_string = wk_str_of(value)};
        break;
    default:
        return wk_errorf(WK_UNSUPPORTED,
                         "Response parameter of type 'TRITONSERVER_PARAMETER_BYTES' is not "
                         "currently supported: the model set '%s'",
                         name);
    }
    out->name = wk_str_of(name);
    return NULL;
}

static wk_error *check_strings(const wk_output *output)
{
    wk_str rest = output->data;
    wk_str element;
    uint64_t count = 0;
    while (wk_bytes_next(&rest, &element))
        count++;
    if (count == output->count && rest.len == 0)
        return NULL;
    return wk_errorf(WK_INTERNAL,
                     "expected %" PRIu64 " strings with length prefixes, found %" PRIu64
                     " and %zu bytes more",
                     output->count, count, rest.len);
}

/* Sets the count. */
static wk_error *check_tensor(wk_output *output)
{
    uint64_t element_size = wk_type_size(output->type);
    uint64_t size;
    if (output->type != WK_TYPE_BYTES && element_size == 0)
        return wk_errorf(WK_INTERNAL, "there is no datatype number %d", (int)output->type);
    if (!wk_shape_elements(output->shape, output->rank, &output->count) ||
        __builtin_mul_overflow(output->count, element_size, &size))
        return wk_errorf(WK_INTERNAL, "no tensor can have that shape");
    if (output->type == WK_TYPE_BYTES)
        return check_strings(output);
    if (size != output->data.len)
        return wk_errorf(WK_INTERNAL, "expected %" PRIu64 " bytes, found %zu", size,
                         output->data.len);
    return NULL;
}

static wk_error *check_output(const wk_result *result, wk_output *output)
{
    wk_error *err = check_tensor(output);
    if (!err)
        return NULL;
    return wk_error_wrap(err, "model '%.*s' gave output '%.*s' as %s %s",
                         WK_STR_ARG(result->model_name), WK_STR_ARG(output->name),
                         wk_type_name(output->type),
                         wk_shape_text(output->shape, output->rank).text);
}

typedef struct {
    TRITONSERVER_InferenceResponse *response;
    uint32_t output;
} label_source;

static const char *find_label(void *context, size_t index)
{
    const label_source *source = context;
    const char *label = NULL;
    wk_api_ignore(TRITONSERVER_InferenceResponseOutputClassificationLabel(
        source->response, source->output, index, &label));
    return label;
}

wk_output_options wk_wanted_options(const wk_wanted *wanted, wk_str name)
{
    for (const wk_wanted_output *output = wanted->named; output; output = output->next)
        if (wk_str_eq(output->name, name))
            return output->options;
    return wanted->others;
}

/* As the backend gave it. */
static wk_error *get_output(TRITONSERVER_InferenceResponse *response, uint32_t index,
                            wk_output *out)
{
    const char *name;
    TRITONSERVER_DataType type;
    uint64_t rank;
    const void *data;
    size_t size;
    TRITONSERVER_MemoryType memory;
    int64_t memory_id;
    out->buffer = NULL;
    WK_TRY(wk_api(TRITONSERVER_InferenceResponseOutput(response, index, &name, &type, &out->shape,
                                                       &rank, &data, &size, &memory, &memory_id,
                                                       &out->buffer)));
    out->name = wk_str_of(name);
    out->type = (wk_type)type;
    out->rank = rank;
    out->data = data ? (wk_str){data, size} : WK_STR("");
    if (memory == TRITONSERVER_MEMORY_GPU && out->type == WK_TYPE_BYTES)
        return wk_errorf(WK_INTERNAL, "output '%s' is BYTES, but its config says otherwise", name);
    return NULL;
}

size_t wk_result_weigh(const wk_result *result)
{
    size_t weight = 2 * sizeof(result_block);
    uint32_t count = 0;
    wk_api_ignore(TRITONSERVER_InferenceResponseOutputCount(result->response, &count));
    for (uint32_t i = 0; i < count; i++) {
        wk_output output = {0};
        wk_error_free(get_output(result->response, i, &output));
        weight += WK_MAX(output.data.len, SMALLEST_BUFFER);
    }
    return weight;
}

wk_error *wk_result_charge(wk_result *result, bool may_refuse)
{
    size_t size = 0;
    for (size_t i = 0; i < result->output_count; i++)
        size += result->outputs[i].data.len;
    wk_error *err = may_refuse && size > WK_BODY_LARGEST_BLOCK ? wk_budget_check() : NULL;
    if (err)
        result->output_count = result->parameter_count = 0;
    for (size_t i = 0; i < result->output_count; i++)
        if (result->outputs[i].buffer && result->outputs[i].data.len >= SMALLEST_LENT)
            wk_body_count(result->outputs[i].buffer, result->outputs[i].data.len);
    return err;
}

static wk_error *read_output(wk_result *result, uint32_t index, const wk_wanted *wanted,
                             wk_output *out)
{
    WK_TRY(get_output(result->response, index, out));
    WK_TRY(check_output(result, out));

    wk_output_options options = wk_wanted_options(wanted, out->name);
    out->shared = options.shared;
    out->binary = options.binary;
    out->classes = NULL;
    if (!options.classes)
        return NULL;
    label_source labels = {result->response, index};
    wk_classifier classifier = {.classes = options.classes,
                                .batched = wanted->batched,
                                .label = find_label,
                                .context = &labels};
    return options.lists_classes ? wk_classify_as_list(&classifier, &result->arena, out)
                                 : wk_classify(&classifier, &result->arena, out);
}

wk_error *wk_result_read(wk_result *result, const wk_wanted *wanted)
{
    TRITONSERVER_InferenceResponse *response = result->response;
    uint32_t parameter_count;
    uint32_t output_count;
    WK_TRY(wk_api(TRITONSERVER_InferenceResponseError(response)));
    WK_TRY(wk_api(TRITONSERVER_InferenceResponseParameterCount(response, &parameter_count)));
    WK_TRY(wk_api(TRITONSERVER_InferenceResponseOutputCount(response, &output_count)));

    result->parameters = wk_arena_alloc(&result->arena, parameter_count * sizeof(wk_parameter));
    result->outputs = wk_arena_alloc(&result->arena, output_count * sizeof(wk_output));
    if (!result->parameters || !result->outputs)
        return wk_error_no_memory();
    for (uint32_t i = 0; i < parameter_count; i++)
        WK_TRY(read_parameter(response, i, &result->parameters[i]));
    for (uint32_t i = 0; i < output_count; i++)
        WK_TRY(read_output(result, i, wanted, &result->outputs[i]));
    result->parameter_count = parameter_count;
    result->output_count = output_count;
    return NULL;
}
