/* message.c: see message.h. A message's places follow its struct in the same allocation: one for
 * each field, then its own. */
#include "config/message.h"

static const struct {
    wk_field_kind kind;
    size_t size;
} layouts[] = {
    [PROTOBUF_C_TYPE_INT32] = {WK_FIELD_SIGNED, 4},
    [PROTOBUF_C_TYPE_SINT32] = {WK_FIELD_SIGNED, 4},
    [PROTOBUF_C_TYPE_SFIXED32] = {WK_FIELD_SIGNED, 4},
    [PROTOBUF_C_TYPE_INT64] = {WK_FIELD_SIGNED, 8},
    [PROTOBUF_C_TYPE_SINT64] = {WK_FIELD_SIGNED, 8},
    [PROTOBUF_C_TYPE_SFIXED64] = {WK_FIELD_SIGNED, 8},
    [PROTOBUF_C_TYPE_UINT32] = {WK_FIELD_UNSIGNED, 4},
    [PROTOBUF_C_TYPE_FIXED32] = {WK_FIELD_UNSIGNED, 4},
    [PROTOBUF_C_TYPE_UINT64] = {WK_FIELD_UNSIGNED, 8},
    [PROTOBUF_C_TYPE_FIXED64] = {WK_FIELD_UNSIGNED, 8},
    [PROTOBUF_C_TYPE_FLOAT] = {WK_FIELD_REAL, 4},
    [PROTOBUF_C_TYPE_DOUBLE] = {WK_FIELD_REAL, 8},
    [PROTOBUF_C_TYPE_BOOL] = {WK_FIELD_BOOL, sizeof(protobuf_c_boolean)},
    [PROTOBUF_C_TYPE_ENUM] = {WK_FIELD_ENUM, sizeof(int)},
    [PROTOBUF_C_TYPE_STRING] = {WK_FIELD_STRING, sizeof(char *)},
    [PROTOBUF_C_TYPE_BYTES] = {WK_FIELD_BYTES, sizeof(ProtobufCBinaryData)},
    [PROTOBUF_C_TYPE_MESSAGE] = {WK_FIELD_MESSAGE, sizeof(wk_message *)},
};

_Static_assert(sizeof(void *) == sizeof(wk_value), "a value of 8 bytes is stored as it is");

wk_field_kind wk_field_kind_of(const wk_field *field)
{
    return layouts[field->type].kind;
}

size_t wk_field_size(const wk_field *field)
{
    return layouts[field->type].size;
}

/* protobuf-c keeps no mark of a map, so it is known by the shape that the compiler gives it. */
bool wk_field_is_map(const wk_field *field)
{
    if (!wk_field_is_list(field) || field->type != PROTOBUF_C_TYPE_MESSAGE)
        return false;
    const wk_message_type *entry = field->descriptor;
    return entry->n_fields == 2 && wk_str_ends(wk_str_of(entry->name), WK_STR("Entry")) &&
           strcmp(entry->fields[0].name, "key") == 0 && strcmp(entry->fields[1].name, "value") == 0;
}

const wk_field *wk_field_named(const wk_message_type *type, wk_str name)
{
    for (unsigned i = 0; i < type->n_fields; i++) {
        if (wk_str_eq(name, wk_str_of(type->fields[i].name)))
            return &type->fields[i];
    }
    return NULL;
}

const ProtobufCEnumValue *wk_enum_named(const ProtobufCEnumDescriptor *type, wk_str name)
{
    for (unsigned i = 0; i < type->n_values; i++) {
        if (wk_str_eq(name, wk_str_of(type->values[i].name)))
            return &type->values[i];
    }
    return NULL;
}

const char *wk_enum_name(const ProtobufCEnumDescriptor *type, int64_t number)
{
    for (unsigned i = 0; i < type->n_values; i++) {
        if (type->values[i].value == number)
            return type->values[i].name;
    }
    return NULL;
}

/* Descriptors are sorted by number, but the struct keeps the order of declaration. */
static bool precedes(const wk_field *a, const wk_field *b)
{
    return a->offset != b->offset ? a->offset < b->offset : a->id < b->id;
}

const wk_field *wk_field_after(const wk_message_type *type, const wk_field *previous)
{
    const wk_field *next = NULL;
    for (unsigned i = 0; i < type->n_fields; i++) {
        const wk_field *field = &type->fields[i];
        if ((!previous || precedes(previous, field)) && (!next || precedes(field, next)))
            next = field;
    }
    return next;
}

static void *member(const wk_message *message, size_t offset)
{
    return (char *)message + offset;
}

static uint32_t *oneof_case(const wk_message *message, const wk_field *field)
{
    return member(message, field->quantifier_offset);
}

static size_t *list_length(const wk_message *message, const wk_field *field)
{
    return member(message, field->quantifier_offset);
}

static char *list_items(const wk_message *message, const wk_field *field)
{
    char *items;
    memcpy(&items, member(message, field->offset), sizeof items);
    return items;
}

static wk_value load(const wk_field *field, const void *slot)
{
    wk_value value;
    if (wk_field_size(field) == sizeof value)
        memcpy(&value, slot, sizeof value);
    else if (wk_field_kind_of(field) == WK_FIELD_REAL)
        value.real = *(const float *)slot;
    else if (wk_field_kind_of(field) == WK_FIELD_UNSIGNED)
        value.natural = *(const uint32_t *)slot;
    else
        value.integer = *(const int32_t *)slot;
    return value;
}

static void store(const wk_field *field, void *slot, wk_value value)
{
    if (wk_field_size(field) == sizeof value)
        memcpy(slot, &value, sizeof value);
    else if (wk_field_kind_of(field) == WK_FIELD_REAL)
        *(float *)slot = (float)value.real;
    else
        *(uint32_t *)slot = (uint32_t)value.natural;
}

size_t wk_field_count(const wk_message *message, const wk_field *field)
{
    if (wk_field_is_list(field))
        return *list_length(message, field);
    if (wk_field_in_oneof(field))
        return *oneof_case(message, field) == field->id;
    return field->type != PROTOBUF_C_TYPE_MESSAGE || wk_field_get(message, field, 0).message;
}

bool wk_field_is_set(const wk_message *message, const wk_field *field)
{
    if (wk_field_is_list(field) || wk_field_in_oneof(field))
        return wk_field_count(message, field) > 0;
    wk_value value = wk_field_get(message, field, 0);
    return field->type == PROTOBUF_C_TYPE_STRING ? *value.text != '\0' : value.natural != 0;
}

const wk_field *wk_field_rival(const wk_message *message, const wk_field *field)
{
    if (!wk_field_in_oneof(field) || *oneof_case(message, field) == field->id)
        return NULL;
    return protobuf_c_message_descriptor_get_field(message->descriptor,
                                                   *oneof_case(message, field));
}

wk_value wk_field_get(const wk_message *message, const wk_field *field, size_t index)
{
    if (wk_field_is_list(field))
        return load(field, list_items(message, field) + index * wk_field_size(field));
    return load(field, member(message, field->offset));
}

bool wk_field_put(wk_arena *arena, wk_message *message, const wk_field *field, wk_value value)
{
    if (!wk_field_is_list(field)) {
        if (wk_field_in_oneof(field))
            *oneof_case(message, field) = field->id;
        store(field, member(message, field->offset), value);
        return true;
    }

    size_t length = *list_length(message, field);
    size_t size = wk_field_size(field);
    char *items = list_items(message, field);
    if ((length & (length - 1)) == 0) {
        char *larger = wk_arena_array(arena, length ? 2 * length : 1, size);
        if (!larger)
            return false;
        if (length)
            memcpy(larger, items, length * size);
        items = larger;
        memcpy(member(message, field->offset), &items, sizeof items);
    }
    store(field, items + length * size, value);
    *list_length(message, field) = length + 1;
    return true;
}

static size_t places_size(const wk_message_type *type)
{
    return (type->n_fields + 1) * sizeof(uint32_t);
}

static uint32_t *place_slot(const wk_message *message, const wk_field *field)
{
    const wk_message_type *type = message->descriptor;
    uint32_t *places = member(message, type->sizeof_message);
    return places + (field ? (size_t)(field - type->fields) : type->n_fields);
}

uint32_t wk_message_place(const wk_message *message, const wk_field *field)
{
    return *place_slot(message, field);
}

void wk_message_set_place(wk_message *message, const wk_field *field, uint32_t place)
{
    *place_slot(message, field) = place;
}

void wk_message_copy_places(wk_message *to, const wk_message *from)
{
    const wk_message_type *type = from->descriptor;
    memcpy(member(to, type->sizeof_message), member(from, type->sizeof_message), places_size(type));
}

void *wk_message_new(wk_arena *arena, const wk_message_type *type)
{
    void *message = wk_arena_array(arena, 1, type->sizeof_message + places_size(type));
    if (message)
        protobuf_c_message_init(type, message);
    return message;
}

static bool copy_value(wk_arena *arena, const wk_field *field, wk_value *value)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return (value->message = wk_message_copy(arena, value->message)) != NULL;
    if (field->type == PROTOBUF_C_TYPE_STRING && *value->text)
        return (value->text = wk_arena_text(arena, wk_str_of(value->text))) != NULL;
    if (field->type == PROTOBUF_C_TYPE_STRING)
        value->text = protobuf_c_empty_string;
    return true;
}

void *wk_message_copy(wk_arena *arena, const wk_message *message)
{
    const wk_message_type *type = message->descriptor;
    wk_message *copy = wk_message_new(arena, type);
    if (!copy)
        return NULL;
    wk_message_copy_places(copy, message);
    for (unsigned f = 0; f < type->n_fields; f++) {
        const wk_field *field = &type->fields[f];
        for (size_t i = 0; i < wk_field_count(message, field); i++) {
            wk_value value = wk_field_get(message, field, i);
            if (!copy_value(arena, field, &value) || !wk_field_put(arena, copy, field, value))
                return NULL;
        }
    }
    return copy;
}

typedef struct {
    wk_message *entry;
    size_t index; /* makes the sort stable */
} ranked_entry;

static int compare_keys(const wk_message *left, const wk_message *right)
{
    const wk_field *key = &left->descriptor->fields[0];
    wk_value a = wk_field_get(left, key, 0);
    wk_value b = wk_field_get(right, key, 0);
    if (wk_field_kind_of(key) == WK_FIELD_STRING)
        return strcmp(a.text, b.text);
    if (wk_field_kind_of(key) == WK_FIELD_UNSIGNED)
        return (a.natural > b.natural) - (a.natural < b.natural);
    return (a.integer > b.integer) - (a.integer < b.integer);
}

static int compare_ranked(const void *left, const void *right)
{
    const ranked_entry *a = left;
    const ranked_entry *b = right;
    int order = compare_keys(a->entry, b->entry);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

static bool give_value(wk_arena *arena, wk_message *entry)
{
    const wk_field *field = &entry->descriptor->fields[1];
    if (wk_field_count(entry, field))
        return true;
    wk_value value = {.message = wk_message_new(arena, field->descriptor)};
    return value.message && wk_field_put(arena, entry, field, value);
}

static bool settle_map(wk_arena *arena, wk_message *message, const wk_field *field)
{
    size_t count = wk_field_count(message, field);
    ranked_entry *ranked = wk_arena_array(arena, count, sizeof *ranked);
    if (!ranked)
        return false;
    for (size_t i = 0; i < count; i++)
        ranked[i] = (ranked_entry){wk_field_get(message, field, i).message, i};
    qsort(ranked, count, sizeof *ranked, compare_ranked);

    *list_length(message, field) = 0;
    for (size_t i = 0; i < count; i++) {
        wk_message *entry = ranked[i].entry;
        if (i + 1 < count && compare_keys(entry, ranked[i + 1].entry) == 0)
            continue;
        if (!give_value(arena, entry) ||
            !wk_field_put(arena, message, field, (wk_value){.message = entry}))
            return false;
    }
    return true;
}

bool wk_message_settle_maps(wk_arena *arena, wk_message *message)
{
    const wk_message_type *type = message->descriptor;
    for (unsigned i = 0; i < type->n_fields; i++) {
        const wk_field *field = &type->fields[i];
        if (wk_field_is_map(field) && wk_field_count(message, field) &&
            !settle_map(arena, message, field))
            return false;
    }
    return true;
}
