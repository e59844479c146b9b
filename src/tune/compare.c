/* compare.c: whether a config's outputs agree with the present one's. See tensors.h. */
#include "base/element.h"
#include "tune/tensors.h"

const wk_client_tensor *wk_tensors_match(const wk_tensors *list, size_t index,
                                         const wk_tensors *other)
{
    const char *name = list->items[index].name;
    size_t earlier = 0; /* a decoupled model gives a name many times */
    for (size_t i = 0; i < index; i++)
        earlier += strcmp(list->items[i].name, name) == 0;
    for (size_t i = 0; i < other->count; i++)
        if (strcmp(other->items[i].name, name) == 0 && earlier-- == 0)
            return &other->items[i];
    return NULL;
}

/* The largest difference as a share of its scale; *where is its place. */
static double deviation(wk_type type, const void *expected, const void *found, size_t count,
                        size_t *where)
{
    double mean = 0;
    for (size_t i = 0; i < count; i++) {
        double size = fabs(wk_element_real(type, expected, i));
        mean += isfinite(size) ? size / (double)count : 0;
    }
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        double a = wk_element_real(type, expected, i);
        double b = wk_element_real(type, found, i);
        if (a == b || (isnan(a) && isnan(b)))
            continue;
        double share = isfinite(a) && isfinite(b) ? fabs(a - b) / (fabs(a) + mean) : INFINITY;
        if (share > largest) {
            largest = share;
            *where = i;
        }
    }
    return largest;
}

static wk_error *compare_reals(const wk_client_tensor *expected, const wk_client_tensor *found,
                               double tolerance, wk_code code)
{
    wk_type type = expected->type;
    double rounding = type == WK_TYPE_FP16 ? 0x1p-10 : type == WK_TYPE_BF16 ? 0x1p-7 : 0;
    size_t at = 0;
    double apart = deviation(type, expected->data.ptr, found->data.ptr,
                             expected->data.len / wk_type_size(type), &at);
    if (apart <= tolerance || (tolerance > 0 && apart <= 2 * rounding))
        return NULL;
    return wk_errorf(code, "output '%s' has %.7g for %.7g, off by %.2g where --tolerance is %g",
                     expected->name, wk_element_real(type, found->data.ptr, at),
                     wk_element_real(type, expected->data.ptr, at), apart, tolerance);
}

wk_error *wk_tensor_compare(const wk_client_tensor *expected, const wk_client_tensor *found,
                            double tolerance, wk_code code)
{
    wk_type type = expected->type;
    if (!found)
        return wk_errorf(code, "output '%s' is missing", expected->name);
    if (found->type != type || found->rank != expected->rank ||
        memcmp(found->dims, expected->dims, found->rank * sizeof *found->dims) != 0)
        return wk_errorf(code, "output '%s' is %s %s for %s %s", expected->name,
                         wk_type_name(found->type), wk_shape_text(found->dims, found->rank).text,
                         wk_type_name(type), wk_shape_text(expected->dims, expected->rank).text);
    if (wk_str_eq(found->data, expected->data))
        return NULL;
    bool is_real = type == WK_TYPE_FP16 || type == WK_TYPE_BF16 || type == WK_TYPE_FP32 ||
                   type == WK_TYPE_FP64;
    if (is_real && found->data.len == expected->data.len)
        return compare_reals(expected, found, tolerance, code);
    return wk_errorf(code, "output '%s' has other values", expected->name);
}
