/* number_list.c: the portable version of number_list.h. */
#include "frontend/number_list.h"

#include "frontend/number_lanes.h"

static inline __attribute__((always_inline)) char *put_all(char *out, wk_type type,
                                                           const void *data, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++) {
        if (wk_type_is_signed(type))
            out = wk_put_signed(out, wk_element_signed(type, data, i));
        else if (wk_type_is_unsigned(type))
            out = wk_put_unsigned(out, wk_element_unsigned(type, data, i));
        else
            out = wk_put_real(out, wk_element_real(type, data, i));
        *out++ = ',';
    }
    return out;
}

/* The commonest types get a loop of their own. */
char *wk_put_list_portable(char *out, wk_type type, const void *data, uint64_t count)
{
    switch (type) {
    case WK_TYPE_FP32:
        return put_all(out, WK_TYPE_FP32, data, count);
    case WK_TYPE_INT32:
        return put_all(out, WK_TYPE_INT32, data, count);
    case WK_TYPE_INT64:
        return put_all(out, WK_TYPE_INT64, data, count);
    default:
        return put_all(out, type, data, count);
    }
}

char *wk_put_list(char *out, wk_type type, const void *data, uint64_t count)
{
    if (WK_LANES && count >= WK_LANES && wk_lanes_usable())
        return wk_put_list_vector(out, type, data, count);
    return wk_put_list_portable(out, type, data, count);
}
