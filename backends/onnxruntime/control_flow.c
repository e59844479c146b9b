/* control_flow.c: see control_flow.h. The field numbers are those of onnx.proto. */
#include "onnxruntime/control_flow.h"

#include "base/proto_wire.h"

typedef enum {
    MODEL,
    GRAPH,
    FUNCTION,
    NODE,
    ATTRIBUTE,
    SUBGRAPH,
} message_kind;

/* The fields that lead from a model to a subgraph. They form no cycle, so the walk is shallow. */
static const struct {
    message_kind from;
    uint32_t number;
    message_kind to;
} steps[] = {
    {MODEL, 7, GRAPH},    {MODEL, 25, FUNCTION},    {GRAPH, 1, NODE},          {FUNCTION, 7, NODE},
    {NODE, 5, ATTRIBUTE}, {ATTRIBUTE, 6, SUBGRAPH}, {ATTRIBUTE, 11, SUBGRAPH},
};

static bool is_straight(wk_str message, message_kind kind)
{
    wk_proto_reader reader = {.rest = message};
    for (wk_proto_field field; kind != SUBGRAPH && wk_proto_next(&reader, &field);)
        for (size_t i = 0; i < WK_COUNT_OF(steps); i++)
            if (steps[i].from == kind && field.tag == WK_PROTO_BYTES(steps[i].number) &&
                !is_straight(field.bytes, steps[i].to))
                return false;
    return kind != SUBGRAPH && !reader.malformed;
}

bool wk_onnx_runs_straight(wk_str model)
{
    return is_straight(model, MODEL);
}
