/* tensor.c: see tensor.h. */
#include "base/tensor.h"

static const struct {
    char name[16]; /* padded with NULs, for wk_type_from_name */
    uint32_t size;
} types[WK_TYPE_COUNT] = {
    [WK_TYPE_INVALID] = {"<invalid>", 0}, [WK_TYPE_BOOL] = {"BOOL", 1},
    [WK_TYPE_UINT8] = {"UINT8", 1},       [WK_TYPE_UINT16] = {"UINT16", 2},
    [WK_TYPE_UINT32] = {"UINT32", 4},     [WK_TYPE_UINT64] = {"UINT64", 8},
    [WK_TYPE_INT8] = {"INT8", 1},         [WK_TYPE_INT16] = {"INT16", 2},
    [WK_TYPE_INT32] = {"INT32", 4},       [WK_TYPE_INT64] = {"INT64", 8},
    [WK_TYPE_FP16] = {"FP16", 2},         [WK_TYPE_FP32] = {"FP32", 4},
    [WK_TYPE_FP64] = {"FP64", 8},         [WK_TYPE_BYTES] = {"BYTES", 0},
    [WK_TYPE_BF16] = {"BF16", 2},
};

const char *wk_type_name(wk_type type)
{
    return types[(unsigned)type < WK_TYPE_COUNT ? type : WK_TYPE_INVALID].name;
}

uint32_t wk_type_size(wk_type type)
{
    return (unsigned)type < WK_TYPE_COUNT ? types[type].size : 0;
}

wk_type wk_type_from_name(wk_str name)
{
    /* Every request names its types, so compare whole words rather than strings. */
    char word[8] = {0};
    if (name.len == 0 || name.len >= sizeof word || name.ptr[name.len - 1] == '\0')
        return WK_TYPE_INVALID;
    for (size_t i = 0; i < name.len; i++)
        word[i] = name.ptr[i];
    for (wk_type type = WK_TYPE_BOOL; type < WK_TYPE_COUNT; type++)
        if (memcmp(word, types[type].name, sizeof word) == 0)
            return type;
    return WK_TYPE_INVALID;
}

bool wk_shape_elements(const int64_t *dims, size_t rank, uint64_t *out)
{
    /* The other dimensions of an empty tensor must multiply safely too: engines form strides. */
    int64_t product = 1;
    bool empty = false;
    for (size_t i = 0; i < rank; i++) {
        if (dims[i] == 0)
            empty = true;
        else if (dims[i] < 0 || __builtin_mul_overflow(product, dims[i], &product))
            return false;
    }
    *out = empty ? 0 : (uint64_t)product;
    return true;
}

wk_shape_string wk_shape_text(const int64_t *dims, size_t rank)
{
    wk_shape_string shape = {"["};
    char *end = shape.text + 1;
    const char *last_start = shape.text + sizeof shape.text - WK_DECIMAL_MAX - sizeof ",...]";
    for (size_t i = 0; i < rank; i++) {
        if (i)
            *end++ = ',';
        if (end > last_start) {
            end = stpcpy(end, "...");
            break;
        }
        end = wk_print_i64(end, dims[i]);
    }
    *end = ']';
    return shape;
}
