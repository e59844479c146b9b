/* message_json.h: any protobuf-c message, from and to JSON. Nothing here keeps state. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"

#include <protobuf-c/protobuf-c.h>

typedef enum {
    WK_UNKNOWN_KEYS_FAIL,
    WK_UNKNOWN_KEYS_SKIP,
} wk_unknown_keys;

/* Reads protobuf's JSON mapping: keys as in the schema or in camelCase, numbers also as strings,
 * enums by number or by name in any case, maps as objects, null for "not set". Fields of type
 * bytes are not supported. The whole message lives in arena, which may have grown after a failure
 * too; never hand it to protobuf_c_message_free_unpacked. */
WK_NODISCARD wk_error *wk_message_from_json(const ProtobufCMessageDescriptor *type, wk_str json,
                                            wk_unknown_keys unknown_keys, wk_arena *arena,
                                            ProtobufCMessage **out);

/* Triton's form: keys as in the schema, every scalar, list and map even if empty, and 64-bit
 * values as numbers. Look at out->failed afterwards. */
void wk_message_to_json(const ProtobufCMessage *message, wk_buf *out);
