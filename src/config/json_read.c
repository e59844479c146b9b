/* json_read.c: fills a message from jansson's tree, by protobuf's JSON mapping. An error names the
 * path to the value, such as input[1].dims[0]. */
#include "config/hint.h"
#include "config/json_tree.h"
#include "config/message_json.h"
#include "config/number.h"
#include "config/source.h"

#include <math.h>

typedef struct {
    const wk_message_type *root;
    wk_unknown_keys unknown_keys;
    wk_arena *arena;
    unsigned depth;
} reader;

/* A step on the way from the root to a value. */
typedef struct step {
    const struct step *parent;
    const char *key; /* NULL for an element of a list */
    size_t index;
} step;

static void add_path(const step *at, wk_buf *out)
{
    if (at->parent)
        add_path(at->parent, out);
    if (at->key)
        wk_buf_addf(out, "%s%.*s", at->parent ? "." : "", WK_STR_ARG(wk_str_of(at->key)));
    else
        wk_buf_addf(out, "[%zu]", at->index);
}

/* Frees cause. at is NULL for the root. */
static wk_error *fault_from(const step *at, wk_buf *cause)
{
    wk_buf whole = {0};
    if (at) {
        add_path(at, &whole);
        wk_buf_add_text(&whole, ": ");
    }
    wk_buf_add_str(&whole, wk_buf_str(cause));
    wk_buf message = {0};
    wk_add_harmless(wk_buf_str(&whole), &message);
    message.failed |= whole.failed || cause->failed;
    wk_buf_fini(&whole);
    wk_buf_fini(cause);
    return wk_error_from_buf(WK_INVALID_ARG, &message);
}

WK_PRINTF(2, 3) static wk_error *fault(const step *at, const char *format, ...)
{
    wk_buf cause = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&cause, format, args);
    va_end(args);
    return fault_from(at, &cause);
}

static wk_str text_of(const json_t *string)
{
    return (wk_str){json_string_value(string), json_string_length(string)};
}

static void add_description(const json_t *json, wk_buf *out)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    if (json_is_string(json))
        wk_buf_addf(out, "\"%.*s\"", WK_STR_ARG(text_of(json)));
    else if (json_is_integer(json))
        wk_buf_add_i64(out, json_integer_value(json));
    else if (json_is_real(json))
        wk_buf_addf(out, "%.15g", json_real_value(json));
    else
        wk_buf_add_text(out, names[json_typeof(json)]);
}

static wk_error *expected(const step *at, const char *what, const char *detail, const json_t *json)
{
    wk_buf cause = {0};
    wk_buf_addf(&cause, "expected %s%s, found ", what, detail);
    add_description(json, &cause);
    return fault_from(at, &cause);
}

static bool integer_from_text(const wk_field *field, wk_str text, wk_value *out)
{
    bool negative = wk_str_starts(text, WK_STR("-"));
    uint64_t magnitude;
    return wk_str_to_u64((wk_str){text.ptr + negative, text.len - negative}, &magnitude) &&
           wk_number_fit(field, negative, magnitude, out);
}

static bool to_integer(const wk_field *field, const json_t *json, wk_value *out)
{
    if (json_is_string(json))
        return integer_from_text(field, text_of(json), out);
    if (json_is_integer(json)) {
        bool negative = json_integer_value(json) < 0;
        uint64_t bits = (uint64_t)json_integer_value(json);
        return wk_number_fit(field, negative, negative ? -bits : bits, out);
    }
    double size = fabs(json_real_value(json));
    return json_is_real(json) && size < 0x1p64 && (double)(uint64_t)size == size &&
           wk_number_fit(field, json_real_value(json) < 0, (uint64_t)size, out);
}

static bool to_real(const json_t *json, wk_value *out)
{
    if (json_is_string(json))
        return wk_number_read_real(json_string_value(json), &out->real);
    out->real = json_number_value(json);
    return json_is_number(json);
}

static bool to_bool(const json_t *json, wk_value *out)
{
    out->integer = json_is_true(json) || wk_str_eq(text_of(json), WK_STR("true"));
    return out->integer || json_is_false(json) || wk_str_eq(text_of(json), WK_STR("false"));
}

static wk_error *read_enum(const wk_field *field, const json_t *json, const step *at, wk_value *out)
{
    const ProtobufCEnumDescriptor *type = field->descriptor;
    for (unsigned i = 0; i < type->n_values; i++) {
        out->integer = type->values[i].value;
        if (wk_str_eq_nocase(text_of(json), wk_str_of(type->values[i].name)))
            return NULL;
    }
    if (to_integer(field, json, out) && wk_enum_name(type, out->integer))
        return NULL;
    wk_buf cause = {0};
    wk_buf_add_text(&cause, "unknown value ");
    add_description(json, &cause);
    wk_hint_enum(type, json_is_string(json) ? text_of(json) : WK_STR(""), &cause);
    return fault_from(at, &cause);
}

static wk_error *read_message(reader *r, const wk_message_type *type, json_t *json, const step *at,
                              wk_message **out);

static wk_error *read_value(reader *r, const wk_field *field, json_t *json, const step *at,
                            wk_value *out)
{
    switch (wk_field_kind_of(field)) {
    case WK_FIELD_SIGNED:
    case WK_FIELD_UNSIGNED:
        if (!to_integer(field, json, out))
            return expected(at, "an integer from ", wk_number_range(field), json);
        return NULL;
    case WK_FIELD_REAL:
        return to_real(json, out) ? NULL : expected(at, "a number", "", json);
    case WK_FIELD_BOOL:
        return to_bool(json, out) ? NULL : expected(at, "true or false", "", json);
    case WK_FIELD_ENUM:
        return read_enum(field, json, at, out);
    case WK_FIELD_STRING:
        if (!json_is_string(json))
            return expected(at, "a string", "", json);
        out->text = wk_arena_text(r->arena, text_of(json));
        return out->text ? NULL : wk_error_no_memory();
    case WK_FIELD_MESSAGE:
        return read_message(r, field->descriptor, json, at, &out->message);
    default:
        return wk_errorf(WK_UNSUPPORTED, "field '%s' is of type bytes", field->name);
    }
}

static wk_error *read_into(reader *r, wk_message *message, const wk_field *field, json_t *json,
                           const step *at)
{
    wk_value value = {0};
    WK_TRY(read_value(r, field, json, at, &value));
    return wk_field_put(r->arena, message, field, value) ? NULL : wk_error_no_memory();
}

static wk_error *read_entry(reader *r, wk_message *entry, json_t *value, const step *at)
{
    json_t *key = json_string_nocheck(at->key);
    if (!key)
        return wk_error_no_memory();
    wk_error *err = read_into(r, entry, &entry->descriptor->fields[0], key, at);
    json_decref(key);
    return err ? err : read_into(r, entry, &entry->descriptor->fields[1], value, at);
}

static wk_error *read_map(reader *r, wk_message *message, const wk_field *field, json_t *json,
                          const step *at)
{
    if (!json_is_object(json))
        return expected(at, "an object", "", json);
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value) {
        wk_message *entry = wk_message_new(r->arena, field->descriptor);
        if (!entry || !wk_field_put(r->arena, message, field, (wk_value){.message = entry}))
            return wk_error_no_memory();
        WK_TRY(read_entry(r, entry, value, &(step){.parent = at, .key = key}));
    }
    return NULL;
}

static wk_error *read_field(reader *r, wk_message *message, const wk_field *field, json_t *json,
                            const step *at)
{
    const wk_field *rival = wk_field_rival(message, field);
    if (rival)
        return fault(at, "this and '%s' exclude each other; keep one", rival->name);
    if (wk_field_is_set(message, field))
        return fault(at, "'%s' is given twice", field->name);
    if (wk_field_is_map(field))
        return read_map(r, message, field, json, at);
    /* As in Triton, a lone value may stand for a list of one. */
    if (!wk_field_is_list(field) || !json_is_array(json))
        return read_into(r, message, field, json, at);
    size_t index;
    json_t *element;
    json_array_foreach (json, index, element)
        WK_TRY(read_into(r, message, field, element, &(step){.parent = at, .index = index}));
    return NULL;
}

static bool is_camel_case_of(const char *key, const char *name)
{
    for (; *name; name++, key++) {
        char c = *name;
        if (c == '_' && name[1]) {
            c = *++name;
            if (c >= 'a' && c <= 'z')
                c += 'A' - 'a';
        }
        if (*key != c)
            return false;
    }
    return *key == '\0';
}

static const wk_field *field_for_key(const wk_message_type *type, const char *key)
{
    for (unsigned i = 0; i < type->n_fields; i++) {
        const wk_field *field = &type->fields[i];
        if (strcmp(key, field->name) == 0 || is_camel_case_of(key, field->name))
            return field;
    }
    return NULL;
}

static wk_error *unknown_field(const reader *r, const wk_message_type *type, const char *key,
                               const step *at)
{
    wk_buf cause = {0};
    wk_buf_addf(&cause, "unknown field '%.*s'", WK_STR_ARG(wk_str_of(key)));
    wk_hint_field(r->root, type, wk_str_of(key), &cause);
    return fault_from(at, &cause);
}

static wk_error *read_message(reader *r, const wk_message_type *type, json_t *json, const step *at,
                              wk_message **out)
{
    if (!json_is_object(json))
        return expected(at, "an object", "", json);
    if (r->depth > WK_MESSAGE_MAX_DEPTH)
        return fault(at, "objects nest more than %d deep", WK_MESSAGE_MAX_DEPTH);
    wk_message *message = wk_message_new(r->arena, type);
    if (!message)
        return wk_error_no_memory();

    r->depth++;
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value) {
        const wk_field *field = field_for_key(type, key);
        if (!field && r->unknown_keys == WK_UNKNOWN_KEYS_FAIL)
            return unknown_field(r, type, key, at);
        if (field && !json_is_null(value))
            WK_TRY(read_field(r, message, field, value, &(step){.parent = at, .key = key}));
    }
    r->depth--;
    if (!wk_message_settle_maps(r->arena, message))
        return wk_error_no_memory();
    *out = message;
    return NULL;
}

wk_error *wk_message_from_json(const ProtobufCMessageDescriptor *type, wk_str json,
                               wk_unknown_keys unknown_keys, wk_arena *arena,
                               ProtobufCMessage **out)
{
    *out = NULL;
    json_t *tree;
    WK_TRY(wk_json_parse(json, &tree));
    reader r = {.root = type, .unknown_keys = unknown_keys, .arena = arena};
    wk_error *err = read_message(&r, type, tree, NULL, out);
    json_decref(tree);
    return err;
}
