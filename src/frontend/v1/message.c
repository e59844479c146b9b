/* message.c: see message.h. */
#include "frontend/v1/message.h"

#include "config/number.h"

#include <ctype.h>
#include <math.h>

/* The messages that have grown, with the last field that 1.12 had. Its text parser refuses more. */
static const struct {
    const char *type;
    uint32_t last_field;
} grown[] = {
    {"inference.ModelConfig", 16},
    {"inference.ModelInput", 7},
    {"inference.ModelOutput", 6},
    {"inference.ModelInstanceGroup", 5},
    {"inference.ModelOptimizationPolicy", 6},
    {"inference.ModelOptimizationPolicy.Cuda", 1},
    {"inference.ModelSequenceBatching", 4},
    {"inference.ModelSequenceBatching.Control", 4},
    {"inference.ModelSequenceBatching.StrategyDirect", 0},
    {"inference.ModelSequenceBatching.StrategyOldest", 3},
    {"inference.ModelEnsembling", 1},
    {"inference.ModelEnsembling.Step", 4},
    {"inference.ModelWarmup", 3},
};

/* How many of the type's fields, which are sorted by number, 1.12 knows. */
static unsigned known_count(const wk_message_type *type)
{
    unsigned count = type->n_fields;
    for (size_t i = 0; i < WK_COUNT_OF(grown); i++)
        if (strcmp(type->name, grown[i].type) == 0)
            while (count && type->fields[count - 1].id > grown[i].last_field)
                count--;
    return count;
}

/* The name of a bool's or an enum's value. NULL if 1.12 has none for it. */
static const char *word_of(const wk_field *field, wk_value value)
{
    if (wk_field_kind_of(field) == WK_FIELD_BOOL)
        return value.integer ? "true" : "false";
    if (wk_field_kind_of(field) != WK_FIELD_ENUM)
        return NULL;
    const char *name = wk_enum_name(field->descriptor, value.integer);
    return name && strcmp(name, "TYPE_BF16") != 0 ? name : NULL;
}

/* ---- Text and the wire ---- */

static void put_fields(wk_v1_writer *w, const wk_message *message, bool is_entry);

static void put_value(wk_v1_writer *w, const wk_field *field, wk_v1_key key, wk_value value)
{
    wk_field_kind kind = wk_field_kind_of(field);
    const char *word = word_of(field, value);
    if (kind == WK_FIELD_MESSAGE) {
        size_t mark = wk_v1_open(w, key);
        put_fields(w, value.message, wk_field_is_map(field));
        wk_v1_close(w, mark);
    } else if (kind == WK_FIELD_STRING) {
        wk_v1_put_string(w, key, wk_str_of(value.text));
    } else if (kind == WK_FIELD_REAL) {
        wk_v1_put_float(w, key, (float)value.real); /* 1.12 has no double */
    } else if (kind == WK_FIELD_UNSIGNED) {
        wk_v1_put_unsigned(w, key, value.natural);
    } else if (word) {
        wk_v1_put_word(w, key, value.integer, wk_str_of(word));
    } else {
        wk_v1_put_signed(w, key, value.integer);
    }
}

static void put_integers(wk_v1_writer *w, const wk_message *message, const wk_field *field,
                         wk_v1_key key)
{
    size_t count = wk_field_count(message, field);
    int64_t *values = wk_arena_array(w->arena, count, sizeof *values);
    for (size_t i = 0; values && i < count; i++)
        values[i] = wk_field_get(message, field, i).integer;
    if (values)
        wk_v1_put_integers(w, key, values, count);
    else
        w->failed = true;
}

/* An entry of a map has its key and its value even if they are zero. */
static void put_fields(wk_v1_writer *w, const wk_message *message, bool is_entry)
{
    const wk_field *fields = message->descriptor->fields;
    const wk_field *end = fields + known_count(message->descriptor);
    for (const wk_field *field = fields; field < end; field++) {
        if (!is_entry && !wk_field_is_set(message, field))
            continue;
        wk_v1_key key = {wk_str_of(field->name), field->id};
        if (wk_field_is_list(field) && wk_field_kind_of(field) == WK_FIELD_SIGNED)
            put_integers(w, message, field, key);
        else
            for (size_t i = 0; i < wk_field_count(message, field); i++)
                put_value(w, field, key, wk_field_get(message, field, i));
    }
}

void wk_v1_put_fields(wk_v1_writer *w, const wk_message *message)
{
    put_fields(w, message, false);
}

/* ---- JSON ---- */

/* The two fields about priority levels had 32 bits in 1.12. */
static bool is_quoted(const wk_field *field)
{
    return wk_field_size(field) == sizeof(int64_t) && !strstr(field->name, "priority_level");
}

static void add_value(wk_buf *out, const wk_field *field, wk_value value, bool is_key)
{
    wk_field_kind kind = wk_field_kind_of(field);
    const char *word = word_of(field, value);
    const char *quote = is_key || is_quoted(field) ? "\"" : "";
    if (kind == WK_FIELD_MESSAGE)
        wk_v1_add_json(out, value.message);
    else if (kind == WK_FIELD_STRING)
        wk_buf_add_json_string(out, wk_str_of(value.text));
    else if (kind == WK_FIELD_REAL && isfinite(value.real))
        wk_number_write_real(field, value.real, out);
    else if (kind == WK_FIELD_REAL)
        wk_buf_addf(out, "\"%s\"",
                    isnan(value.real) ? "NaN"
                    : value.real < 0  ? "-Infinity"
                                      : "Infinity");
    else if (kind == WK_FIELD_UNSIGNED)
        wk_buf_addf(out, "%s%llu%s", quote, (unsigned long long)value.natural, quote);
    else if (kind == WK_FIELD_BOOL)
        wk_buf_add_text(out, word);
    else if (word)
        wk_buf_addf(out, "\"%s\"", word);
    else
        wk_buf_addf(out, "%s%lld%s", quote, (long long)value.integer, quote);
}

static void add_entry(wk_buf *out, const wk_message *entry)
{
    const wk_field *fields = entry->descriptor->fields;
    add_value(out, &fields[0], wk_field_get(entry, &fields[0], 0), true);
    wk_buf_add_char(out, ':');
    add_value(out, &fields[1], wk_field_get(entry, &fields[1], 0), false);
}

static void add_member(wk_buf *out, const wk_message *message, const wk_field *field)
{
    wk_buf_add_char(out, '"');
    for (const char *c = field->name; *c; c++)
        wk_buf_add_char(out, *c == '_' ? (char)toupper((unsigned char)*++c) : *c);
    wk_buf_add_text(out, "\":");

    bool is_map = wk_field_is_map(field);
    bool is_list = wk_field_is_list(field);
    wk_buf_add_text(out, is_map ? "{" : is_list ? "[" : "");
    for (size_t i = 0; i < wk_field_count(message, field); i++) {
        wk_buf_add_text(out, i ? "," : "");
        if (is_map)
            add_entry(out, wk_field_get(message, field, i).message);
        else
            add_value(out, field, wk_field_get(message, field, i), false);
    }
    wk_buf_add_text(out, is_map ? "}" : is_list ? "]" : "");
}

void wk_v1_add_json(wk_buf *out, const wk_message *message)
{
    const wk_field *fields = message->descriptor->fields;
    const wk_field *end = fields + known_count(message->descriptor);
    size_t written = 0;
    wk_buf_add_char(out, '{');
    for (const wk_field *field = fields; field < end; field++) {
        if (!wk_field_is_set(message, field))
            continue;
        wk_buf_add_text(out, written++ ? "," : "");
        add_member(out, message, field);
    }
    wk_buf_add_char(out, '}');
}
