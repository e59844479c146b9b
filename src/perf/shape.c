/* shape.c: see shape.h. */
#include "perf/shape.h"

wk_error *wk_perf_shape_parse(const char *text, wk_arena *arena, wk_perf_shape *out)
{
    const char *colon = strrchr(text, ':');
    int64_t *dims = wk_arena_array(arena, strlen(text), sizeof *dims);
    *out = (wk_perf_shape){wk_arena_text(arena, (wk_str){text, colon ? (size_t)(colon - text) : 0}),
                           dims, 0};
    if (!dims || !out->name)
        return wk_error_no_memory();
    bool valid = colon && colon > text && colon[1];
    for (wk_str rest = wk_str_of(valid ? colon + 1 : ""); valid && rest.len; out->rank++)
        valid = wk_str_to_i64(wk_str_trim(wk_str_cut(&rest, ',')), &dims[out->rank]) &&
                dims[out->rank] >= 0;
    return valid ? NULL
                 : wk_errorf(WK_INVALID_ARG, "--shape: expected NAME:SIZE,SIZE..., got '%s'", text);
}
