/* http_route.h: finds the operation that a path names. */
#pragma once

#include "frontend/operations.h"

typedef enum {
    WK_METHOD_GET = 1,
    WK_METHOD_POST = 2,
} wk_method;

typedef struct {
    wk_operation operation;
    unsigned methods; /* those that are allowed */
    wk_query query;   /* borrows from the path, so its names are still percent-encoded */
} wk_route;

/* False if no route has this path. */
bool wk_route_find(wk_str path, wk_route *out);

/* 0 for any other method. */
unsigned wk_method_from_name(wk_str name);
