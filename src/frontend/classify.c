/* classify.c: see classify.h. The best k are kept in a heap whose root is the worst of them, so
 * most values cost one comparison. */
#include "frontend/classify.h"

#include "base/element.h"

#include <math.h>

#define SIGN_BIT (UINT64_C(1) << 63)

typedef struct {
    uint64_t key; /* orders as the value does, whatever its type */
    size_t index;
} entry;

static uint64_t key_of(wk_type type, const char *values, size_t index)
{
    if (wk_type_is_unsigned(type))
        return wk_element_unsigned(type, values, index);
    if (wk_type_is_signed(type))
        return (uint64_t)wk_element_signed(type, values, index) ^ SIGN_BIT;
    double value = wk_element_real(type, values, index) + 0.0; /* the sum turns -0 into 0 */
    if (isnan(value))
        return 0;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

static bool worse(entry a, entry b)
{
    return a.key != b.key ? a.key < b.key : a.index > b.index;
}

/* Puts item at `at`, or as far below it as it belongs. */
static void sink(entry *heap, size_t size, size_t at, entry item)
{
    for (size_t child = 2 * at + 1; child < size; at = child, child = 2 * at + 1) {
        if (child + 1 < size && worse(heap[child + 1], heap[child]))
            child++;
        if (!worse(heap[child], item))
            break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

/* Leaves the best k of count values in best, highest first. k is 1 to count. */
static void select_best(wk_type type, const char *values, size_t count, entry *best, size_t k)
{
    for (size_t i = k; i-- > 0;)
        sink(best, k, i, (entry){key_of(type, values, i), i});
    for (size_t i = k; i < count; i++) {
        uint64_t key = key_of(type, values, i);
        if (key > best[0].key)
            sink(best, k, 0, (entry){key, i});
    }
    for (size_t size = k - 1; size > 0; size--) {
        entry worst = best[0];
        sink(best, size, 0, best[size]);
        best[size] = worst;
    }
}

static void add_class(wk_buf *text, wk_type type, const char *values, size_t index,
                      const char *label)
{
    uint32_t length = 0;
    size_t start = text->len;
    wk_buf_add(text, &length, sizeof length);
    if (wk_type_is_unsigned(type))
        wk_buf_add_u64(text, wk_element_unsigned(type, values, index));
    else if (wk_type_is_signed(type))
        wk_buf_add_i64(text, wk_element_signed(type, values, index));
    else
        wk_buf_addf(text, "%f", wk_element_real(type, values, index));
    wk_buf_add_char(text, ':');
    wk_buf_add_u64(text, index);
    if (label) {
        wk_buf_add_char(text, ':');
        wk_buf_add_text(text, label);
    }
    if (!text->failed) {
        length = (uint32_t)(text->len - start - sizeof length);
        memcpy(text->ptr + start, &length, sizeof length);
    }
}

/* `option` is what the protocol calls a request for classes. */
static wk_error *check(const wk_output *output, uint64_t row_size, const char *option)
{
    wk_type type = output->type;
    if (!wk_type_is_signed(type) && !wk_type_is_unsigned(type) && type != WK_TYPE_FP32 &&
        type != WK_TYPE_FP64)
        return wk_errorf(WK_INVALID_ARG,
                         "class result not available for output due to unsupported type '%s': "
                         "ask for output '%.*s' without '%s'",
                         wk_type_name(type), WK_STR_ARG(output->name), option);
    if (row_size > WK_CLASSIFY_MAX_ELEMENTS)
        return wk_errorf(WK_INVALID_ARG,
                         "classification output tensor too large: '%.*s' has shape %s, and at "
                         "most %d values are classified",
                         WK_STR_ARG(output->name), wk_shape_text(output->shape, output->rank).text,
                         WK_CLASSIFY_MAX_ELEMENTS);
    return NULL;
}

static uint64_t row_size_of(const wk_output *output, size_t batch_rank)
{
    uint64_t size = 1;
    for (size_t i = batch_rank; i < output->rank; i++)
        size *= (uint64_t)output->shape[i];
    return size;
}

wk_error *wk_classify(const wk_classifier *classifier, wk_arena *arena, wk_output *output)
{
    size_t batch_rank = classifier->batched && output->rank > 0;
    uint64_t rows = batch_rank ? (uint64_t)output->shape[0] : 1;
    uint64_t row_size = row_size_of(output, batch_rank);
    WK_TRY(check(output, row_size, "classification"));

    size_t k = WK_MIN(classifier->classes, row_size);
    entry *best = wk_arena_array(arena, k, sizeof *best);
    int64_t *shape = wk_arena_array(arena, batch_rank + 1, sizeof *shape);
    if (!best || !shape)
        return wk_error_no_memory();

    wk_buf text = {0};
    for (uint64_t row = 0; k > 0 && row < rows; row++) {
        const char *values = output->data.ptr + row * row_size * wk_type_size(output->type);
        select_best(output->type, values, row_size, best, k);
        for (size_t i = 0; i < k; i++)
            add_class(&text, output->type, values, best[i].index,
                      classifier->label(classifier->context, best[i].index));
    }
    wk_str data = {text.failed ? NULL : wk_arena_copy(arena, text.ptr, text.len), text.len};
    wk_buf_fini(&text);
    if (!data.ptr)
        return wk_error_no_memory();

    shape[0] = (int64_t)rows;
    shape[batch_rank] = (int64_t)k;
    output->type = WK_TYPE_BYTES;
    output->shape = shape;
    output->rank = batch_rank + 1;
    output->count = rows * k;
    output->data = data;
    return NULL;
}

static double value_of(wk_type type, const char *values, size_t index)
{
    if (wk_type_is_unsigned(type))
        return (double)wk_element_unsigned(type, values, index);
    if (wk_type_is_signed(type))
        return (double)wk_element_signed(type, values, index);
    return wk_element_real(type, values, index);
}

wk_error *wk_classify_as_list(const wk_classifier *classifier, wk_arena *arena, wk_output *output)
{
    size_t batch_rank = classifier->batched && output->rank > 0;
    uint64_t rows = batch_rank ? (uint64_t)output->shape[0] : 1;
    uint64_t row_size = row_size_of(output, batch_rank);
    WK_TRY(check(output, row_size, "cls"));

    size_t k = WK_MIN(classifier->classes, row_size);
    entry *best = wk_arena_array(arena, k, sizeof *best);
    wk_class *item = wk_arena_array(arena, rows * k, sizeof *item);
    wk_classes *classes = wk_arena_alloc(arena, sizeof *classes);
    if (!best || !item || !classes)
        return wk_error_no_memory();
    *classes = (wk_classes){item, rows, k};
    for (uint64_t row = 0; k > 0 && row < rows; row++) {
        const char *values = output->data.ptr + row * row_size * wk_type_size(output->type);
        select_best(output->type, values, row_size, best, k);
        for (size_t i = 0; i < k; i++)
            *item++ = (wk_class){best[i].index, value_of(output->type, values, best[i].index),
                                 classifier->label(classifier->context, best[i].index)};
    }
    output->classes = classes;
    output->data = WK_STR("");
    return NULL;
}
