/* grpc_contents.c: see grpc_contents.h. One walk serves both to measure and to copy. */
#include "frontend/grpc_contents.h"

#include "base/proto_wire.h"

#include <inttypes.h>

enum {
    BOOLS = 1,
    INTS,
    INT64S,
    UINTS,
    UINT64S,
    FP32S,
    FP64S,
    STRINGS,
    LIST_END
};

static const struct {
    const char *name;
    wk_type type;         /* the widest that travels in it */
    wk_wire_type element; /* when it is not packed */
} lists[LIST_END] = {
    [BOOLS] = {"bool_contents", WK_TYPE_BOOL, WK_WIRE_VARINT},
    [INTS] = {"int_contents", WK_TYPE_INT32, WK_WIRE_VARINT},
    [INT64S] = {"int64_contents", WK_TYPE_INT64, WK_WIRE_VARINT},
    [UINTS] = {"uint_contents", WK_TYPE_UINT32, WK_WIRE_VARINT},
    [UINT64S] = {"uint64_contents", WK_TYPE_UINT64, WK_WIRE_VARINT},
    [FP32S] = {"fp32_contents", WK_TYPE_FP32, WK_WIRE_FIXED32},
    [FP64S] = {"fp64_contents", WK_TYPE_FP64, WK_WIRE_FIXED64},
    [STRINGS] = {"bytes_contents", WK_TYPE_BYTES, WK_WIRE_BYTES},
};

typedef struct {
    uint32_t list; /* 0 for a type that has none */
    int64_t min;
    uint64_t max;
} type_rule;

static const type_rule rules[WK_TYPE_COUNT] = {
    [WK_TYPE_BOOL] = {BOOLS, 0, UINT64_MAX},
    [WK_TYPE_UINT8] = {UINTS, 0, UINT8_MAX},
    [WK_TYPE_UINT16] = {UINTS, 0, UINT16_MAX},
    [WK_TYPE_UINT32] = {UINTS, 0, UINT32_MAX},
    [WK_TYPE_UINT64] = {UINT64S, 0, UINT64_MAX},
    [WK_TYPE_INT8] = {INTS, INT8_MIN, INT8_MAX},
    [WK_TYPE_INT16] = {INTS, INT16_MIN, INT16_MAX},
    [WK_TYPE_INT32] = {INTS, INT32_MIN, INT32_MAX},
    [WK_TYPE_INT64] = {INT64S, INT64_MIN, INT64_MAX},
    [WK_TYPE_FP32] = {FP32S, 0, UINT64_MAX},
    [WK_TYPE_FP64] = {FP64S, 0, UINT64_MAX},
    [WK_TYPE_BYTES] = {STRINGS, 0, 0},
};

typedef struct {
    const wk_grpc_contents *contents;
    const type_rule *rule;
    size_t element_size;
    char *out; /* NULL while measuring */
    size_t size;
    wk_str last_floats;
} walk;

static WK_COLD wk_error *malformed(const walk *w)
{
    return wk_errorf(WK_INVALID_ARG, "the contents of input tensor '%.*s' are not valid protobuf",
                     WK_STR_ARG(w->contents->name));
}

static WK_COLD wk_error *wrong_list(const walk *w, uint32_t list)
{
    const wk_grpc_contents *contents = w->contents;
    return wk_errorf(WK_INVALID_ARG,
                     "unexpected explicit tensor data for input tensor '%.*s' for model '%.*s' of "
                     "type '%s', expected datatype '%s': found %s, but this type travels in %s",
                     WK_STR_ARG(contents->name), WK_STR_ARG(contents->model),
                     wk_type_name(lists[list].type), wk_type_name(contents->type), lists[list].name,
                     w->rule->list ? lists[w->rule->list].name : "raw_input_contents");
}

static WK_COLD wk_error *out_of_range(const walk *w, uint64_t value)
{
    bool negative = w->rule->min < 0 && value > INT64_MAX;
    return wk_errorf(WK_INVALID_ARG,
                     "element %zu of input tensor '%.*s' is %s%" PRIu64 ", expected %" PRId64
                     " to %" PRIu64 " for %s",
                     w->size / w->element_size, WK_STR_ARG(w->contents->name), negative ? "-" : "",
                     negative ? -value : value, w->rule->min, w->rule->max,
                     wk_type_name(w->contents->type));
}

static void put(walk *w, const void *bytes, size_t size)
{
    if (w->out)
        memcpy(w->out + w->size, bytes, size);
    w->size += size;
}

static wk_error *add_number(walk *w, uint64_t value)
{
    /* In protobuf only the low half of these counts: some encoders write -1 in five bytes. */
    if (w->rule->list == INTS)
        value = (uint64_t)(int64_t)(int32_t)value;
    else if (w->rule->list == UINTS)
        value = (uint32_t)value;
    /* Shifted so that the range starts at 0, one comparison serves both signs. */
    uint64_t min = (uint64_t)w->rule->min;
    if (value - min > w->rule->max - min)
        return out_of_range(w, value);
    if (w->rule->list == BOOLS)
        value = value != 0;
    put(w, &value, w->element_size);
    return NULL;
}

static wk_error *add_packed(walk *w, wk_str values)
{
    if (lists[w->rule->list].element != WK_WIRE_VARINT) {
        if (values.len % w->element_size)
            return malformed(w);
        w->last_floats = values;
        put(w, values.ptr, values.len);
        return NULL;
    }
    while (values.len) {
        uint64_t value;
        if (!wk_proto_take_varint(&values, &value))
            return malformed(w);
        WK_TRY(add_number(w, value));
    }
    return NULL;
}

static wk_error *add_field(walk *w, const wk_proto_field *field)
{
    uint32_t list = field->tag >> 3;
    if (list >= LIST_END)
        return NULL;
    bool single = field->tag == WK_PROTO_TAG(list, lists[list].element);
    if (!single && field->bytes.len == 0)
        return NULL;
    if (list != w->rule->list)
        return wrong_list(w, list);
    if (list != STRINGS)
        return single ? add_number(w, field->value) : add_packed(w, field->bytes);
    uint32_t length = (uint32_t)field->bytes.len;
    put(w, &length, sizeof length);
    put(w, field->bytes.ptr, length);
    return NULL;
}

static wk_error *walk_lists(const wk_grpc_contents *contents, char *out, walk *w)
{
    *w = (walk){.contents = contents,
                .rule = &rules[contents->type],
                .element_size = wk_type_size(contents->type),
                .out = out};
    wk_proto_reader input = {.rest = contents->message};
    wk_proto_field field;
    while (wk_proto_next(&input, &field)) {
        if (field.tag != WK_PROTO_BYTES(WK_GRPC_INPUT_CONTENTS))
            continue;
        wk_proto_reader reader = {.rest = field.bytes};
        while (wk_proto_next(&reader, &field))
            WK_TRY(add_field(w, &field));
        if (reader.malformed)
            return malformed(w);
    }
    return NULL;
}

wk_error *wk_grpc_contents_measure(const wk_grpc_contents *contents, wk_str *out)
{
    walk w;
    WK_TRY(walk_lists(contents, NULL, &w));
    *out = (wk_str){w.last_floats.len == w.size ? w.last_floats.ptr : NULL, w.size};
    return NULL;
}

void wk_grpc_contents_copy(const wk_grpc_contents *contents, char *out)
{
    walk w;
    wk_error_free(walk_lists(contents, out, &w));
}
