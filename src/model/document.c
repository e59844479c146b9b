/* document.c: see document.h. */
#include "model/document.h"

wk_error *wk_document_new(wk_buf *json, wk_document **out)
{
    size_t size = json->len;
    char *text = wk_buf_take(json);
    *out = text ? malloc(sizeof **out) : NULL;
    if (!*out) {
        free(text);
        return wk_error_no_memory();
    }
    **out = (wk_document){.text = text, .size = size};
    return NULL;
}

void wk_document_free(wk_document *document)
{
    if (document)
        free(document->text);
    free(document);
}
