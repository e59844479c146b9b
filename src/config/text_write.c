/* text_write.c: writes a message in protobuf's text format, in a form that loads again. */
#include "config/message_text.h"
#include "config/number.h"

#include <math.h>

static void write_string(const char *text, wk_buf *out)
{
    wk_buf_add_char(out, '"');
    size_t length;
    for (wk_str rest = wk_str_of(text); rest.len;
         rest = (wk_str){rest.ptr + length, rest.len - length}) {
        uint32_t c = wk_first_code_point(rest, &length);
        if (c == '"' || c == '\\')
            wk_buf_add_char(out, '\\');
        if (wk_is_harmless(c))
            wk_buf_add(out, rest.ptr, length);
        else
            for (size_t i = 0; i < length; i++)
                wk_buf_addf(out, "\\%03o", (uint8_t)rest.ptr[i]);
    }
    wk_buf_add_char(out, '"');
}

static void write_real(const wk_field *field, double value, wk_buf *out)
{
    if (isfinite(value))
        wk_number_write_real(field, value, out);
    else
        wk_buf_add_text(out, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
}

static void write_scalar(const wk_field *field, wk_value value, wk_buf *out)
{
    wk_field_kind kind = wk_field_kind_of(field);
    if (kind == WK_FIELD_STRING)
        write_string(value.text, out);
    else if (kind == WK_FIELD_REAL)
        write_real(field, value.real, out);
    else if (kind == WK_FIELD_BOOL)
        wk_buf_add_text(out, value.integer ? "true" : "false");
    else if (kind == WK_FIELD_UNSIGNED)
        wk_buf_add_u64(out, value.natural);
    else if (kind == WK_FIELD_ENUM && wk_enum_name(field->descriptor, value.integer))
        wk_buf_add_text(out, wk_enum_name(field->descriptor, value.integer));
    else
        wk_buf_add_i64(out, value.integer);
}

static void write_scalars(const wk_message *message, const wk_field *field, int indent, wk_buf *out)
{
    bool list = wk_field_is_list(field);
    wk_buf_addf(out, "%*s%s: %s", indent, "", field->name, list ? "[" : "");
    for (size_t i = 0; i < wk_field_count(message, field); i++) {
        wk_buf_add_text(out, i ? ", " : "");
        write_scalar(field, wk_field_get(message, field, i), out);
    }
    wk_buf_add_text(out, list ? "]\n" : "\n");
}

static void write_fields(const wk_message *message, int indent, wk_buf *out)
{
    for (const wk_field *field = NULL; (field = wk_field_after(message->descriptor, field));) {
        if (!wk_field_is_set(message, field))
            continue;
        if (wk_field_kind_of(field) != WK_FIELD_MESSAGE) {
            write_scalars(message, field, indent, out);
            continue;
        }
        for (size_t i = 0; i < wk_field_count(message, field); i++) {
            wk_buf_addf(out, "%*s%s {\n", indent, "", field->name);
            write_fields(wk_field_get(message, field, i).message, indent + 2, out);
            wk_buf_addf(out, "%*s}\n", indent, "");
        }
    }
}

void wk_message_to_text(const wk_message *message, wk_buf *out)
{
    write_fields(message, 0, out);
}
