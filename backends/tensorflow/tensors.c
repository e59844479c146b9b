/* tensors.c: see tensors.h. The engine calls a tensor's deallocator once, on any thread. */
#include "tensorflow/tensors.h"

#include <inttypes.h>

#define ALIGNMENT ((size_t)64)

static void leave(void *data, size_t size, void *unused)
{
    (void)data;
    (void)size;
    (void)unused;
}

static void free_numbers(void *data, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    free(data);
}

static void free_strings(void *data, size_t size, void *unused)
{
    (void)unused;
    wk_tf_string *strings = data;
    for (size_t i = 0; i < size / sizeof *strings; i++)
        wk_tf.StringDealloc(&strings[i]);
    free(strings);
}

/* The engine ends the process over a shape whose product overflows before it comes to a 0. */
static wk_error *count_elements(const wk_tensor *tensor, size_t *out)
{
    int64_t product = 1;
    bool is_empty = false;
    bool fits = tensor->rank <= WK_TF_MAX_RANK;
    for (size_t i = 0; fits && i < tensor->rank; i++) {
        is_empty = is_empty || tensor->shape[i] == 0;
        fits = !__builtin_mul_overflow(product, WK_MAX(tensor->shape[i], (int64_t)1), &product);
    }
    *out = is_empty ? 0 : (size_t)product;
    return fits ? NULL
                : wk_errorf(WK_INVALID_ARG, "the shape %s is too large for TensorFlow",
                            wk_shape_text(tensor->shape, tensor->rank).text);
}

static void *allocate(size_t size)
{
    return aligned_alloc(ALIGNMENT, wk_align_up(size + 1, ALIGNMENT));
}

/* They are filled by length, so NULs survive. */
static void *copy_strings(const wk_tensor *tensor, size_t count)
{
    wk_tf_string *strings = allocate(count * sizeof *strings); /* each took 4 bytes or more */
    wk_str rest = {tensor->data, tensor->size};
    for (size_t i = 0; strings && i < count; i++) {
        wk_str element;
        wk_tf.StringInit(&strings[i]);
        if (wk_bytes_next(&rest, &element))
            wk_tf.StringCopy(&strings[i], element.ptr, element.len);
    }
    return strings;
}

wk_error *wk_tf_tensor_new(wk_type type, const wk_tensor *tensor, bool borrows, TF_Tensor **out)
{
    size_t count = 0;
    WK_TRY(count_elements(tensor, &count));
    void *data = tensor->data;
    size_t size = tensor->size;
    void (*release)(void *, size_t, void *) = leave;
    if (type == WK_TYPE_BYTES) {
        data = copy_strings(tensor, count);
        size = count * sizeof(wk_tf_string);
        release = free_strings;
    } else if (!borrows || !data || (uintptr_t)data % ALIGNMENT != 0) {
        data = allocate(size);
        if (data && tensor->data)
            memcpy(data, tensor->data, size);
        release = free_numbers;
    }
    if (!data)
        return wk_error_no_memory();
    *out = wk_tf.NewTensor(wk_tf_type(type), tensor->shape, (int)tensor->rank, data, size, release,
                           NULL);
    return *out ? NULL
                : wk_errorf(WK_INTERNAL, "%zu bytes do not fill the shape %s", size,
                            wk_shape_text(tensor->shape, tensor->rank).text);
}

static wk_error *join_strings(const wk_tf_string *strings, size_t count, wk_buf *out)
{
    for (size_t i = 0; i < count; i++) {
        size_t length = wk_tf.StringGetSize(&strings[i]);
        if (length > UINT32_MAX)
            return wk_errorf(WK_INTERNAL, "it has a string of %zu bytes; the most is %" PRIu32,
                             length, UINT32_MAX);
        uint32_t prefix = (uint32_t)length;
        wk_buf_add(out, &prefix, sizeof prefix);
        wk_buf_add(out, wk_tf.StringGetDataPointer(&strings[i]), length);
    }
    return out->failed ? wk_error_no_memory() : NULL;
}

wk_error *wk_tf_tensor_read(wk_type type, const TF_Tensor *value, wk_buf *shape, wk_buf *strings,
                            wk_tensor *out)
{
    if (wk_tf.TensorType(value) != wk_tf_type(type))
        return wk_errorf(WK_INTERNAL, "it is %s; expected %s",
                         wk_type_name(wk_tf_wire_type(wk_tf.TensorType(value))),
                         wk_type_name(type));
    int rank = wk_tf.NumDims(value);
    int64_t *dims = (void *)wk_buf_reserve(shape, (size_t)rank * sizeof *dims);
    if (!dims)
        return wk_error_no_memory();
    size_t count = 1;
    for (int i = 0; i < rank; i++) {
        dims[i] = wk_tf.Dim(value, i);
        count *= (size_t)dims[i];
    }
    out->shape = dims;
    out->rank = (size_t)rank;
    out->data = wk_tf.TensorData(value);
    out->size = count * wk_type_size(type);
    if (type != WK_TYPE_BYTES)
        return NULL;
    WK_TRY(join_strings(out->data, count, strings));
    out->data = strings->ptr;
    out->size = strings->len;
    return NULL;
}
