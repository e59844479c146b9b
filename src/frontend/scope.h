/* scope.h: the models that a caller may know of, and answers cut down to them. Thread: any. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* A zeroed one has every model. */
typedef struct {
    wk_str names; /* each ends in a NUL */
} wk_scope;

static inline bool wk_scope_is_limited(wk_scope scope)
{
    return scope.names.len != 0;
}

bool wk_scope_has(wk_scope scope, wk_str model);

/* Adds the JSON to out, without the rows whose "name" is another model's. The rows are the array in
 * this member, or with NULL the whole of it. */
WK_NODISCARD wk_error *wk_scope_filter_rows(wk_scope scope, wk_str json, const char *member,
                                            wk_buf *out);

/* Adds the series of a Prometheus page whose label "model" is in scope, and their families' help.
 */
void wk_scope_filter_metrics(wk_scope scope, wk_str page, wk_buf *out);
