/* message.h: looks into TensorFlow's protobuf messages, by the field numbers of its schemas.
 * What is absent or broken reads as empty; the engine's own parser is the judge of a file. */
#pragma once

#include "base/proto_wire.h"

enum {
    WK_TF_SAVED_GRAPH = 2,
    WK_TF_SAVED_SIGNATURES = 5
}; /* in a MetaGraphDef */
enum {
    WK_TF_SIGNATURE_INPUTS = 1,
    WK_TF_SIGNATURE_OUTPUTS = 2
}; /* in a SignatureDef */
enum {
    WK_TF_INFO_NAME = 1
}; /* in a TensorInfo */
enum {
    WK_TF_GRAPH_NODES = 1
}; /* in a GraphDef */
enum {
    WK_TF_MAP_KEY = 1,
    WK_TF_MAP_VALUE = 2
};

#define WK_TF_INIT_SIGNATURE "__saved_model_init_op"

static inline wk_str wk_tf_field(wk_str message, uint32_t number)
{
    wk_str found = WK_STR("");
    wk_proto_take_bytes(&message, number, &found);
    return found;
}

static inline uint64_t wk_tf_number(wk_str message, uint32_t number)
{
    wk_proto_reader reader = {.rest = message};
    for (wk_proto_field field; wk_proto_next(&reader, &field);)
        if (field.tag == WK_PROTO_VARINT(number))
            return field.value;
    return 0;
}

static inline size_t wk_tf_count(wk_str message, uint32_t number)
{
    size_t count = 0;
    for (wk_str item; wk_proto_take_bytes(&message, number, &item);)
        count++;
    return count;
}

/* The value of a key in the map of this number. */
static inline wk_str wk_tf_look_up(wk_str message, uint32_t number, const char *key)
{
    for (wk_str entry; wk_proto_take_bytes(&message, number, &entry);)
        if (wk_str_eq(wk_tf_field(entry, WK_TF_MAP_KEY), wk_str_of(key)))
            return wk_tf_field(entry, WK_TF_MAP_VALUE);
    return WK_STR("");
}

/* The node's name in "node", "node:1" or "^node". */
static inline wk_str wk_tf_node_of(wk_str name)
{
    if (wk_str_starts(name, WK_STR("^")))
        name = (wk_str){name.ptr + 1, name.len - 1};
    return wk_str_cut(&name, ':');
}
