/* call_shared.c: a call's tensors that lie in shared memory; see call.h.
 *
 * A client can rewrite a region at any time. That must never do more than change its own numbers,
 * so a model gets the region itself only for bulk data, and a private copy of anything that it
 * might check once and then rely on. */
#include "frontend/call_state.h"

#include "frontend/keys.h"
#include "net/limits.h"

/* Up to here a copy costs next to nothing, and a tensor is often a setting such as a scale. On a
 * GPU no copy is cheap, and an engine fetches a setting once before it looks at it. */
#define MAX_SMALL_SIZE ((size_t)4 << 10)

struct wk_call_span {
    wk_call_span *next;
    wk_shm_span span;
    wk_output_options *output; /* NULL for an input */
    bool is_in_place;
};

/* Lengths, indices, shapes and masks steer memory accesses. Samples and activations do not. */
static bool is_bulk(wk_type type, const wk_shm_span *span)
{
    uint32_t element_size = wk_type_size(type);
    bool is_real = type == WK_TYPE_FP32 || type == WK_TYPE_FP64;
    bool is_narrow = (element_size == 1 || element_size == 2) && type != WK_TYPE_BOOL;
    return (is_real || is_narrow) && (span->size > MAX_SMALL_SIZE || span->is_on_gpu) &&
           (uintptr_t)span->data % element_size == 0;
}

static void release_span(void *span)
{
    wk_shm_release(span);
}

static wk_error *acquire(wk_call *call, const char *role, wk_str name, wk_shm_range range,
                         wk_call_span **out)
{
    wk_call_span *item = *out = wk_arena_array(&call->arena, 1, sizeof *item);
    if (!item)
        return wk_error_no_memory();
    if (call->state.is_limited)
        return wk_errorf(WK_FORBIDDEN, "an API key that is limited to some models may not use "
                                       "shared memory, whose regions are common to all callers");
    WK_TRY(wk_error_append(wk_shm_acquire(call->state.frontend->shm, &range, &item->span),
                           " (%s '%.*s')", role, WK_STR_ARG(name)));
    WK_TRY(wk_call_hold(call, release_span, &item->span));
    item->next = call->state.spans;
    call->state.spans = item;
    return NULL;
}

static bool size_fits(wk_type type, const int64_t *shape, size_t rank, size_t size)
{
    uint64_t count;
    uint64_t expected;
    return type == WK_TYPE_BYTES ||
           (rank <= wk_limits.dimensions && wk_shape_elements(shape, rank, &count) &&
            !__builtin_mul_overflow(count, wk_type_size(type), &expected) && expected == size);
}

wk_error *wk_call_add_shared_input(wk_call *call, wk_str name, wk_type type, const int64_t *shape,
                                   size_t rank, wk_shm_range range)
{
    wk_call_span *input;
    WK_TRY(acquire(call, "input", name, range, &input));
    wk_str data = {input->span.data, input->span.size};
    /* The server refuses data of the wrong size without reading it. */
    input->is_in_place = is_bulk(type, &input->span) || !size_fits(type, shape, rank, data.len);
    if (!input->is_in_place) {
        char *copy;
        WK_TRY(wk_call_alloc(call, data.len, &copy));
        WK_TRY(wk_shm_read(&input->span, copy, data.len));
        data.ptr = copy;
        WK_TRY(wk_shm_verify(&input->span));
    } else if (input->span.is_on_gpu) {
        return wk_call_add_gpu_input(call, name, type, shape, rank, &input->span);
    }
    return wk_call_add_input(call, name, type, shape, rank, data);
}

wk_error *wk_call_add_shared_output(wk_call *call, wk_str name, wk_shm_range range)
{
    wk_call_span *output;
    WK_TRY(acquire(call, "output", name, range, &output));
    WK_TRY(wk_call_add_output(call, name, (wk_output_options){.shared = &output->span}));
    output->output = &call->state.last_wanted->options;

    const WHELK_ModelInfo *model = call->state.model;
    for (uint32_t i = 0; i < model->output_count; i++)
        if (wk_str_eq(name, wk_str_of(model->outputs[i].name)))
            output->is_in_place = is_bulk((wk_type)model->outputs[i].datatype, &output->span);
    return NULL;
}

/* An engine may write an output before it has read all of its inputs. */
static bool overlaps_another(const wk_call *call, const wk_call_span *output)
{
    for (const wk_call_span *other = call->state.spans; other; other = other->next)
        if (other != output && other->is_in_place && wk_shm_overlap(&other->span, &output->span))
            return true;
    return false;
}

void wk_call_place_outputs(wk_call *call)
{
    for (wk_call_span *item = call->state.spans; item; item = item->next)
        if (item->output)
            item->output->is_in_place = item->is_in_place && !overlaps_another(call, item);
}

static wk_error *verify(const wk_call *call, bool outputs)
{
    for (const wk_call_span *item = call->state.spans; item; item = item->next)
        if (item->output ? outputs : !outputs && item->is_in_place)
            WK_TRY(wk_shm_verify(&item->span));
    return NULL;
}

static wk_error *store(wk_output *output)
{
    const wk_shm_span *span = output->shared;
    if (output->data.len > span->size)
        return wk_errorf(WK_INVALID_ARG,
                         "shared memory size specified with the request for output '%.*s' (%zu "
                         "bytes) should be at least %zu bytes to hold the results",
                         WK_STR_ARG(output->name), span->size, output->data.len);
    if (output->data.ptr != span->data)
        WK_TRY(wk_shm_write(span, output->data.ptr, output->data.len));
    output->shared_size = output->data.len;
    output->data = WK_STR("");
    return NULL;
}

/* The inputs come first: a model that was given zeros in their place may well have failed. */
wk_error *wk_call_read_shared(const wk_call *call, wk_result *result)
{
    WK_TRY(verify(call, false));
    WK_TRY(wk_result_read(result, &call->state.wanted));
    for (size_t i = 0; i < result->output_count; i++)
        if (result->outputs[i].shared)
            WK_TRY(store(&result->outputs[i]));
    return verify(call, true);
}

void wk_call_finish_spans(wk_call *call)
{
    for (wk_call_span *item = call->state.spans; item; item = item->next)
        wk_shm_finish(&item->span);
}
