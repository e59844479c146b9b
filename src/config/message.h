/* message.h: builds and reads any protobuf-c message through its descriptor.
 * For proto3 schemas without fields of type bytes. Nothing here keeps state. */
#pragma once

#include "base/arena.h"

#include <protobuf-c/protobuf-c.h>

/* Messages nest no deeper than this in anything that is read. */
#define WK_MESSAGE_MAX_DEPTH 64

typedef ProtobufCMessage wk_message;
typedef ProtobufCMessageDescriptor wk_message_type;
typedef ProtobufCFieldDescriptor wk_field;

typedef enum {
    WK_FIELD_SIGNED,
    WK_FIELD_UNSIGNED,
    WK_FIELD_REAL,
    WK_FIELD_BOOL,
    WK_FIELD_ENUM,
    WK_FIELD_STRING,
    WK_FIELD_MESSAGE,
    WK_FIELD_BYTES,
} wk_field_kind;

typedef union {
    int64_t integer; /* signed, bool and enum */
    uint64_t natural;
    double real;
    const char *text;
    wk_message *message;
} wk_value;

wk_field_kind wk_field_kind_of(const wk_field *field);

/* The size of one value in the message's struct. */
size_t wk_field_size(const wk_field *field);

static inline bool wk_field_is_list(const wk_field *field)
{
    return field->label == PROTOBUF_C_LABEL_REPEATED;
}

static inline bool wk_field_in_oneof(const wk_field *field)
{
    return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
}

/* A map is a list of entries; field 0 of an entry is its key and field 1 its value. */
bool wk_field_is_map(const wk_field *field);

/* NULL if there is none. */
const wk_field *wk_field_named(const wk_message_type *type, wk_str name);
const ProtobufCEnumValue *wk_enum_named(const ProtobufCEnumDescriptor *type, wk_str name);

/* The name of an enum's value, or NULL. */
const char *wk_enum_name(const ProtobufCEnumDescriptor *type, int64_t number);

/* Walks the fields in the order of declaration, members of a oneof last. NULL starts and ends. */
const wk_field *wk_field_after(const wk_message_type *type, const wk_field *previous);

/* A list's length; 0 for an absent message or member of a oneof; else 1. */
size_t wk_field_count(const wk_message *message, const wk_field *field);

/* Whether the field differs from that of a new message. */
bool wk_field_is_set(const wk_message *message, const wk_field *field);

/* The other member of field's oneof that is set, or NULL. */
const wk_field *wk_field_rival(const wk_message *message, const wk_field *field);

/* index is less than wk_field_count. */
wk_value wk_field_get(const wk_message *message, const wk_field *field, size_t index);

/* The rest is for messages that live in an arena and came from wk_message_new or wk_message_copy.
 * NULL or false means that memory ran out. */

void *wk_message_new(wk_arena *arena, const wk_message_type *type);
void *wk_message_copy(wk_arena *arena, const wk_message *message);

/* Sets the field, or appends to it if it is a list. Borrows what value points to. A list must grow
 * by this call alone, since its length implies its capacity. */
WK_NODISCARD bool wk_field_put(wk_arena *arena, wk_message *message, const wk_field *field,
                               wk_value value);

/* Sorts each map of the message by key, keeps the last entry for a key, and gives a value to an
 * entry that has none. */
WK_NODISCARD bool wk_message_settle_maps(wk_arena *arena, wk_message *message);

/* Where the field stood in the text that it came from: its offset plus 1, or else 0.
 * With field NULL, the place of the message itself. */
uint32_t wk_message_place(const wk_message *message, const wk_field *field);
void wk_message_set_place(wk_message *message, const wk_field *field, uint32_t place);

/* For two messages of one type. */
void wk_message_copy_places(wk_message *to, const wk_message *from);
