/* status.h: carries the C API's errors into the program, and gives each protocol's code. */
#pragma once

#include "base/error.h"
#include "whelk/whelk.h"

/* The slow half of wk_api. */
WK_NODISCARD WK_COLD wk_error *wk_api_convert(TRITONSERVER_Error *api_error);

/* Takes the result of a TRITONSERVER_* call. NULL stays NULL. */
WK_NODISCARD static inline wk_error *wk_api(TRITONSERVER_Error *api_error)
{
    return api_error ? wk_api_convert(api_error) : NULL;
}

/* Frees the result of a call whose failure leaves nothing to do, such as a delete. */
static inline void wk_api_ignore(TRITONSERVER_Error *api_error)
{
    if (api_error)
        TRITONSERVER_ErrorDelete(api_error);
}

int wk_code_http_status(wk_code code);
int wk_code_grpc_status(wk_code code);
