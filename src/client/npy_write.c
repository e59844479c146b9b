/* npy_write.c: writes version 1.0 of the format, byte for byte as numpy.save would. */
#include "client/npy.h"
#include "client/npy_format.h"

#include <inttypes.h>

#define PREFIX_SIZE 10 /* the magic, the version and the header's length */
#define DATA_ALIGNMENT 64
#define GROWTH_DIGITS 21 /* NumPy leaves room for the first dimension to grow to this */

/* At least 1, as NumPy has no shorter strings. */
static size_t longest_element(wk_str rest)
{
    size_t longest = 1;
    for (wk_str element; wk_bytes_next(&rest, &element);)
        longest = WK_MAX(longest, element.len);
    return longest;
}

static void add_dict(const wk_client_tensor *tensor, wk_buf *out)
{
    wk_buf_add_text(out, "{'descr': '");
    if (tensor->type == WK_TYPE_BYTES)
        wk_buf_addf(out, "|S%zu", longest_element(tensor->data));
    else
        wk_buf_addf(out, "%c%s", wk_type_size(tensor->type) == 1 ? '|' : '<',
                    wk_npy_code(tensor->type == WK_TYPE_BF16 ? WK_TYPE_FP32 : tensor->type));
    wk_buf_add_text(out, "', 'fortran_order': False, 'shape': (");
    for (size_t i = 0; i < tensor->rank; i++)
        wk_buf_addf(out, "%s%" PRId64, i ? ", " : "", tensor->dims[i]);
    wk_buf_add_text(out, tensor->rank == 1 ? ",), }" : "), }");
    if (tensor->rank)
        wk_buf_addf(out, "%*s", GROWTH_DIGITS - snprintf(NULL, 0, "%" PRId64, tensor->dims[0]), "");
    size_t padding = DATA_ALIGNMENT - (PREFIX_SIZE + out->len + 1) % DATA_ALIGNMENT;
    wk_buf_addf(out, "%*s\n", (int)padding, "");
}

static void write_strings(wk_str rest, FILE *out)
{
    size_t width = longest_element(rest);
    for (wk_str element; !ferror(out) && wk_bytes_next(&rest, &element);) {
        fwrite(element.ptr, 1, element.len, out);
        for (size_t i = element.len; i < width; i++)
            fputc('\0', out);
    }
}

/* A bfloat16 is the upper half of a float32. */
static void write_widened(wk_str data, FILE *out)
{
    for (size_t at = 0; at < data.len; at += 2)
        fwrite((char[]){0, 0, data.ptr[at], data.ptr[at + 1]}, 1, sizeof(float), out);
}

wk_error *wk_npy_write(const wk_client_tensor *tensor, FILE *out)
{
    if (tensor->rank > WK_NPY_MAX_RANK)
        return wk_errorf(WK_UNSUPPORTED, "it has %zu dimensions, and NumPy allows %d", tensor->rank,
                         WK_NPY_MAX_RANK);
    wk_buf dict = {0};
    add_dict(tensor, &dict);
    wk_error *err = dict.failed ? wk_error_no_memory() : NULL;
    if (!err) {
        fputs(WK_NPY_MAGIC, out);
        fwrite((uint8_t[]){1, 0, (uint8_t)dict.len, (uint8_t)(dict.len >> 8)}, 1, 4, out);
        fwrite(dict.ptr, 1, dict.len, out);
    }
    wk_buf_fini(&dict);
    WK_TRY(err);
    if (tensor->type == WK_TYPE_BYTES)
        write_strings(tensor->data, out);
    else if (tensor->type == WK_TYPE_BF16)
        write_widened(tensor->data, out);
    else if (tensor->data.len)
        fwrite(tensor->data.ptr, 1, tensor->data.len, out);
    return NULL;
}

bool wk_npy_loses_bytes(const wk_client_tensor *tensor)
{
    wk_str rest = tensor->type == WK_TYPE_BYTES ? tensor->data : WK_STR("");
    for (wk_str element; wk_bytes_next(&rest, &element);)
        if (element.len && !element.ptr[element.len - 1])
            return true;
    return false;
}
