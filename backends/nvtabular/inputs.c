/* inputs.c: the steps that read a request's tensors, and that refuse a request. */
#include "base/element.h"
#include "kit/host.h"
#include "nvtabular/step.h"

#include <inttypes.h>

static wk_error *borrow_piece(TRITONBACKEND_Input *input, const char *name, uint32_t index,
                              wk_str *out)
{
    const void *piece = NULL;
    uint64_t size = 0;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t device = 0;
    WK_TRY_HOST(TRITONBACKEND_InputBuffer(input, index, &piece, &size, &memory, &device));
    *out = (wk_str){piece, size};
    if (memory == TRITONSERVER_MEMORY_GPU)
        return wk_errorf(WK_UNSUPPORTED, "input '%s' is in GPU memory", name);
    return NULL;
}

/* In one piece, and aligned for any element. bytes->len is given. */
static wk_error *gather(wk_nvt_run *run, TRITONBACKEND_Input *input, const char *name,
                        uint32_t piece_count, wk_str *bytes)
{
    char *copy = NULL;
    size_t done = 0;
    for (uint32_t i = 0; i < piece_count && done < bytes->len; i++) {
        wk_str piece;
        WK_TRY(borrow_piece(input, name, i, &piece));
        if (piece.len == bytes->len && (uintptr_t)piece.ptr % sizeof(int64_t) == 0) {
            bytes->ptr = piece.ptr;
            return NULL;
        }
        copy = copy ? copy : wk_nvt_take(run, bytes->len);
        if (!copy)
            return wk_error_no_memory();
        size_t size = WK_MIN(piece.len, bytes->len - done);
        if (size)
            memcpy(copy + done, piece.ptr, size);
        done += size;
    }
    *bytes = (wk_str){copy, done};
    return NULL;
}

static wk_error *read_texts(const char *name, wk_str bytes, size_t count, size_t stride,
                            wk_str *out)
{
    for (size_t i = 0; i < count * stride; i++) {
        wk_str text;
        if (!wk_bytes_next(&bytes, &text))
            return wk_errorf(WK_INVALID_ARG, "input '%s' ends after %zu of its %zu strings", name,
                             i, count * stride);
        if (i % stride == 0)
            out[i / stride] = text;
    }
    if (bytes.len)
        return wk_errorf(WK_INVALID_ARG, "input '%s' has %zu bytes after its %zu strings", name,
                         bytes.len, count * stride);
    return NULL;
}

static void read_numbers(wk_type type, const void *tensor, size_t count, size_t stride,
                         wk_nvt_number *out)
{
    if (wk_type_is_signed(type))
        for (size_t i = 0; i < count; i++)
            out[i].whole = wk_element_signed(type, tensor, i * stride);
    else if (wk_type_is_unsigned(type))
        for (size_t i = 0; i < count; i++)
            out[i].whole = (int64_t)wk_element_unsigned(type, tensor, i * stride);
    else if (type == WK_TYPE_BOOL)
        for (size_t i = 0; i < count; i++)
            out[i].whole = ((const uint8_t *)tensor)[i * stride] != 0;
    else
        for (size_t i = 0; i < count; i++)
            out[i].real = wk_element_real(type, tensor, i * stride);
}

/* The first element of each row or, with x, every element. */
static wk_error *read_input(const wk_nvt_step *step, wk_nvt_run *run, const wk_nvt_column *in,
                            wk_nvt_column *out)
{
    (void)in;
    const char *name = step->names[0];
    TRITONBACKEND_Input *input = NULL;
    TRITONSERVER_DataType type = TRITONSERVER_TYPE_INVALID;
    const int64_t *dims = NULL;
    uint32_t rank = 0;
    uint32_t piece_count = 0;
    uint64_t size = 0;
    uint64_t elements = 0;
    WK_TRY_HOST(TRITONBACKEND_RequestInput(run->request, name, &input));
    WK_TRY_HOST(
        TRITONBACKEND_InputProperties(input, NULL, &type, &dims, &rank, &size, &piece_count));
    wk_str bytes = {.len = size};
    WK_TRY(gather(run, input, name, piece_count, &bytes));

    size_t least_size = step->type == WK_TYPE_BYTES ? sizeof(uint32_t) : wk_type_size(step->type);
    if ((wk_type)type != step->type || !wk_shape_elements(dims, rank, &elements) ||
        elements > bytes.len / least_size)
        return wk_errorf(WK_INVALID_ARG, "input '%s' has %zu bytes of %s, which is not %s of %s",
                         name, bytes.len, wk_type_name((wk_type)type),
                         wk_shape_text(dims, rank).text, wk_type_name(step->type));
    size_t count = step->x.whole || !rank ? elements : (size_t)dims[0];
    if (count > elements)
        return wk_errorf(WK_INVALID_ARG, "input '%s' has the shape %s; each row needs a value",
                         name, wk_shape_text(dims, rank).text);
    size_t stride = count ? elements / count : 1;
    if (stride == 1 && wk_type_size(step->type) == sizeof(wk_nvt_number)) {
        out->cells = bytes.ptr;
        out->count = count;
        return NULL;
    }
    void *cells = wk_nvt_fill(run, out, count);
    if (!cells)
        return wk_error_no_memory();
    if (step->type == WK_TYPE_BYTES)
        return read_texts(name, bytes, count, stride, cells);
    read_numbers(step->type, bytes.ptr, count, stride, cells);
    return NULL;
}

bool wk_nvt_are_offsets(const wk_nvt_column *column)
{
    bool falls = false;
    for (size_t i = 1; i < column->count; i++)
        falls |= column->ints[i] < column->ints[i - 1];
    return column->count && column->ints[0] == 0 && !falls;
}

/* The first argument, if it divides the second into lists. Later steps size memory by it, so it is
 * copied: a client can change its shared memory at any time. */
static wk_error *check_offsets(const wk_nvt_step *step, wk_nvt_run *run, const wk_nvt_column *in,
                               wk_nvt_column *out)
{
    void *cells = wk_nvt_fill(run, out, in->count);
    if (!cells)
        return wk_error_no_memory();
    if (in->count)
        memcpy(cells, in->cells, in->count * sizeof *in->ints);
    if (!wk_nvt_are_offsets(out))
        return wk_errorf(WK_INVALID_ARG,
                         "input '%s' must hold offsets that start at 0 and never fall, one more "
                         "than there are rows",
                         step->names[0]);
    int64_t last = out->ints[out->count - 1];
    if ((uint64_t)last != in[1].count)
        return wk_errorf(WK_INVALID_ARG,
                         "the offsets in input '%s' end at %" PRId64 ", but '%s' has %zu values",
                         step->names[0], last, step->names[1], in[1].count);
    return NULL;
}

static size_t rows_of(const wk_nvt_column *column)
{
    return column->count - (column->kind == WK_NVT_OFFSETS);
}

static wk_error *check_rows(const wk_nvt_step *step, wk_nvt_run *run, const wk_nvt_column *in,
                            wk_nvt_column *out)
{
    (void)run;
    (void)out;
    if (rows_of(&in[0]) == rows_of(&in[1]))
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "input '%s' has %zu rows, but '%s' has %zu; all columns need the same number",
                     step->names[0], rows_of(&in[0]), step->names[1], rows_of(&in[1]));
}

const wk_nvt_operation wk_nvt_input_operations[] = {
    {.name = "input", .takes = "", .gives = '?', .function = read_input},
    {.name = "offsets", .takes = "i.", .gives = 'o', .function = check_offsets},
    {.name = "same_rows", .takes = "..", .gives = 'i', .function = check_rows},
    {0},
};
