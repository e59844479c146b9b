/* write.c: see json.h. */
#include "json/json.h"

#include "base/buf.h"

static int add(const char *text, size_t size, void *data)
{
    wk_buf *out = data;
    wk_buf_add(out, text, size);
    return out->failed ? -1 : 0;
}

char *__wrap_json_dumps(const json_t *json, size_t flags)
{
    wk_buf out = {0};
    char *text = json_dump_callback(json, add, &out, flags) == 0 ? wk_buf_take(&out) : NULL;
    wk_buf_fini(&out);
    return text;
}
