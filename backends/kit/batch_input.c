/* batch_input.c: the inputs that tell a model where each request lies in a ragged batch.
 * Their elements are INT32 or FP32, four bytes either way. */
#include "kit/batch_internal.h"

#include <inttypes.h>

static wk_error *put(const wk_port *port, void *data, size_t at, uint64_t value)
{
    if (port->type == WK_TYPE_FP32) {
        ((float *)data)[at] = (float)value;
        return NULL;
    }
    if (value > INT32_MAX)
        return wk_errorf(WK_INVALID_ARG, "batch input '%s' is INT32, which cannot hold %" PRIu64,
                         port->name, value);
    ((int32_t *)data)[at] = (int32_t)value;
    return NULL;
}

/* Returns the rank. */
static size_t find_shape(const wk_port *port, const wk_run *run, size_t item_rank, int64_t *shape)
{
    int64_t longest = 0;
    for (size_t i = 0; i < run->count; i++) {
        const wk_piece *piece = &run->members[i].pieces[port->source];
        longest = WK_MAX(longest, (int64_t)piece->elements);
    }
    switch (port->origin) {
    case WK_FROM_ITEM_SHAPE:
        shape[0] = run->rows;
        shape[1] = (int64_t)item_rank;
        return 2;
    case WK_FROM_ITEM_SHAPE_FLATTEN:
        shape[0] = run->rows * (int64_t)item_rank;
        return 1;
    case WK_FROM_MAX_COUNT_AS_SHAPE:
        shape[0] = longest;
        return 1;
    default:
        shape[0] = (int64_t)run->count + (port->origin == WK_FROM_ACCUMULATED_COUNT_WITH_ZERO);
        return 1;
    }
}

static wk_error *put_item_shapes(const wk_port *port, const wk_run *run, size_t item_rank,
                                 void *data)
{
    size_t at = 0;
    for (size_t i = 0; i < run->count; i++) {
        const int64_t *shape = run->members[i].pieces[port->source].shape;
        for (int64_t row = 0; row < run->members[i].rows; row++)
            for (size_t j = 1; j <= item_rank; j++)
                WK_TRY(put(port, data, at++, (uint64_t)shape[j]));
    }
    return NULL;
}

static wk_error *put_counts(const wk_port *port, const wk_run *run, void *data)
{
    size_t at = 0;
    uint64_t total = 0;
    if (port->origin == WK_FROM_ACCUMULATED_COUNT_WITH_ZERO)
        WK_TRY(put(port, data, at++, 0));
    for (size_t i = 0; i < run->count; i++) {
        uint64_t elements = run->members[i].pieces[port->source].elements;
        total += elements;
        WK_TRY(put(port, data, at++, port->origin == WK_FROM_ELEMENT_COUNT ? elements : total));
    }
    return NULL;
}

wk_error *wk_make_batch_input(wk_batch *batch, const wk_run *run, size_t index)
{
    const wk_port *port = &batch->signature->inputs[index];
    size_t item_rank = batch->signature->inputs[port->source].rank - 1;
    wk_store *store = &batch->input_stores[index];
    wk_tensor *tensor = &batch->inputs[index];
    *tensor = (wk_tensor){.present = true, .shape = store->shape};
    tensor->rank = find_shape(port, run, item_rank, store->shape);

    uint64_t elements = 0;
    if (wk_shape_elements(tensor->shape, tensor->rank, &elements) &&
        !__builtin_mul_overflow(elements, port->element_size, &tensor->size))
        tensor->data = wk_store_reserve(batch, store, tensor->size);
    if (!tensor->data)
        return wk_error_no_memory();

    if (port->origin == WK_FROM_ITEM_SHAPE || port->origin == WK_FROM_ITEM_SHAPE_FLATTEN)
        return put_item_shapes(port, run, item_rank, tensor->data);
    if (port->origin != WK_FROM_MAX_COUNT_AS_SHAPE)
        return put_counts(port, run, tensor->data);
    memset(tensor->data, 0, tensor->size);
    return NULL;
}
