/* parameter.h: a named value that travels with a request or a response. */
#pragma once

#include "base/str.h"

typedef enum {
    WK_PARAMETER_BOOL,
    WK_PARAMETER_INT,
    WK_PARAMETER_UINT,
    WK_PARAMETER_DOUBLE,
    WK_PARAMETER_STRING,
} wk_parameter_type;

/* Borrows its text. */
typedef struct {
    wk_str name;
    wk_parameter_type type;
    union {
        bool as_bool;
        int64_t as_int;
        uint64_t as_uint;
        double as_double;
        wk_str as_string;
    };
} wk_parameter;
