/* json_write.c: writes a message as Triton writes a config. The two tables hold what a descriptor
 * cannot tell. Maps, whose order in Triton is arbitrary, come in the order of their entries. */
#include "config/message.h"
#include "config/message_json.h"
#include "config/number.h"

#include <math.h>

/* Protobuf quotes 64-bit integers. Triton unquotes them, except in these messages. */
static const char *const quoting_types[] = {
    "inference.ModelInstanceGroup.SecondaryDevice",
    "inference.ModelOptimizationPolicy.Cuda.GraphSpec.Shape",
    "inference.ModelSequenceBatching.InitialState",
};

/* The member of a oneof comes last, except in these messages. */
static const struct {
    const char *type;
    const char *next_field;
} early_oneofs[] = {
    {"inference.ModelConfig", "instance_group"},
    {"inference.ModelSequenceBatching", "max_sequence_idle_microseconds"},
};

static bool quotes_integers(const wk_message_type *type)
{
    for (size_t i = 0; i < WK_COUNT_OF(quoting_types); i++) {
        if (strcmp(type->name, quoting_types[i]) == 0)
            return true;
    }
    return false;
}

static const wk_field *field_after_oneof(const wk_message_type *type)
{
    for (size_t i = 0; i < WK_COUNT_OF(early_oneofs); i++) {
        if (strcmp(type->name, early_oneofs[i].type) == 0)
            return wk_field_named(type, wk_str_of(early_oneofs[i].next_field));
    }
    return NULL;
}

static void write_real(const wk_field *field, double value, wk_buf *out)
{
    if (isfinite(value))
        wk_number_write_real(field, value, out);
    else
        wk_buf_addf(out, "\"%s\"", isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
}

static void write_value(const wk_field *field, wk_value value, bool quote_integer, wk_buf *out)
{
    wk_field_kind kind = wk_field_kind_of(field);
    if (kind == WK_FIELD_MESSAGE) {
        wk_message_to_json(value.message, out);
    } else if (kind == WK_FIELD_STRING) {
        wk_buf_add_json_string(out, wk_str_of(value.text));
    } else if (kind == WK_FIELD_REAL) {
        write_real(field, value.real, out);
    } else if (kind == WK_FIELD_ENUM && wk_enum_name(field->descriptor, value.integer)) {
        wk_buf_addf(out, "\"%s\"", wk_enum_name(field->descriptor, value.integer));
    } else {
        wk_buf_add_text(out, quote_integer ? "\"" : "");
        if (kind == WK_FIELD_BOOL)
            wk_buf_add_text(out, value.integer ? "true" : "false");
        else if (kind == WK_FIELD_UNSIGNED)
            wk_buf_add_u64(out, value.natural);
        else
            wk_buf_add_i64(out, value.integer);
        wk_buf_add_text(out, quote_integer ? "\"" : "");
    }
}

static void write_entry(const wk_message *entry, wk_buf *out)
{
    const wk_field *key = &entry->descriptor->fields[0];
    const wk_field *value = &entry->descriptor->fields[1];
    write_value(key, wk_field_get(entry, key, 0), true, out);
    wk_buf_add_char(out, ':');
    if (wk_field_count(entry, value))
        write_value(value, wk_field_get(entry, value, 0), false, out);
    else
        wk_buf_add_text(out, "{}");
}

/* *first says whether the object is still empty. */
static void write_member(const wk_message *message, const wk_field *field, bool *first, wk_buf *out)
{
    size_t count = wk_field_count(message, field);
    bool list = wk_field_is_list(field);
    if (!list && count == 0)
        return;
    bool map = wk_field_is_map(field);
    bool quote = wk_field_size(field) == sizeof(int64_t) && quotes_integers(message->descriptor);

    wk_buf_addf(out, "%s\"%s\":%s", *first ? "" : ",", field->name, map ? "{" : list ? "[" : "");
    *first = false;
    for (size_t i = 0; i < count; i++) {
        wk_value value = wk_field_get(message, field, i);
        wk_buf_add_text(out, i ? "," : "");
        if (map)
            write_entry(value.message, out);
        else
            write_value(field, value, quote, out);
    }
    wk_buf_add_text(out, map ? "}" : list ? "]" : "");
}

static void write_oneofs(const wk_message *message, bool *first, wk_buf *out)
{
    for (const wk_field *field = NULL; (field = wk_field_after(message->descriptor, field));) {
        if (wk_field_in_oneof(field))
            write_member(message, field, first, out);
    }
}

void wk_message_to_json(const ProtobufCMessage *message, wk_buf *out)
{
    const wk_field *after_oneof = field_after_oneof(message->descriptor);
    bool first = true;
    wk_buf_add_char(out, '{');
    for (const wk_field *field = NULL; (field = wk_field_after(message->descriptor, field));) {
        if (field == after_oneof)
            write_oneofs(message, &first, out);
        if (!wk_field_in_oneof(field))
            write_member(message, field, &first, out);
    }
    if (!after_oneof)
        write_oneofs(message, &first, out);
    wk_buf_add_char(out, '}');
}
