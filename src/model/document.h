/* document.h: text, usually JSON, on its way through the C API. */
#pragma once

#include "base/buf.h"
#include "model/types.h"

struct TRITONSERVER_Message {
    char *text; /* NUL-terminated */
    size_t size;
};

/* Empties json, also when it fails, as it does if json ran out of memory. */
WK_NODISCARD wk_error *wk_document_new(wk_buf *json, wk_document **out);

/* Accepts NULL. */
void wk_document_free(wk_document *document);
