/* notes.c: see notes.h. Python's reader takes NaN and Infinity. */
#include "python/host/notes.h"

#include <math.h>

/* Starts a member of the innermost open object. The first one opens the notes. */
static void start_member(wk_buf *notes, const char *key)
{
    if (!notes->len)
        wk_buf_add_char(notes, '{');
    else if (notes->ptr[notes->len - 1] != '{')
        wk_buf_add_char(notes, ',');
    wk_buf_add_json_string(notes, wk_str_of(key));
    wk_buf_add_char(notes, ':');
}

void wk_py_note_text(wk_buf *notes, const char *key, const char *text)
{
    if (!text || !*text)
        return;
    start_member(notes, key);
    wk_buf_add_json_string(notes, wk_str_of(text));
}

void wk_py_note_number(wk_buf *notes, const char *key, uint64_t number)
{
    if (!number)
        return;
    start_member(notes, key);
    wk_buf_add_u64(notes, number);
}

/* The exponent keeps a whole number a float. The locale may have made the point a comma. */
static void add_double(wk_buf *notes, double value)
{
    size_t start = notes->len;
    if (isnan(value))
        wk_buf_add_text(notes, "NaN");
    else if (isinf(value))
        wk_buf_add_text(notes, value < 0 ? "-Infinity" : "Infinity");
    else
        wk_buf_addf(notes, "%.17e", value);
    char *comma = notes->len > start ? memchr(notes->ptr + start, ',', notes->len - start) : NULL;
    if (comma)
        *comma = '.';
}

void wk_py_note_parameter(wk_buf *notes, uint32_t index, uint32_t count, const char *name,
                          TRITONSERVER_ParameterType type, const void *value)
{
    if (index == 0) {
        start_member(notes, "parameters");
        wk_buf_add_char(notes, '{');
    }
    start_member(notes, name);
    if (type == TRITONSERVER_PARAMETER_STRING)
        wk_buf_add_json_string(notes, wk_str_of(value));
    else if (type == TRITONSERVER_PARAMETER_INT)
        wk_buf_add_i64(notes, *(const int64_t *)value);
    else if (type == TRITONSERVER_PARAMETER_BOOL)
        wk_buf_add_text(notes, *(const bool *)value ? "true" : "false");
    else if (type == TRITONSERVER_PARAMETER_DOUBLE)
        add_double(notes, *(const double *)value);
    else
        wk_buf_add_text(notes, "null");
    if (index + 1 == count)
        wk_buf_add_char(notes, '}');
}

wk_str wk_py_notes_end(wk_buf *notes)
{
    if (notes->len)
        wk_buf_add_char(notes, '}');
    return wk_buf_str(notes);
}
