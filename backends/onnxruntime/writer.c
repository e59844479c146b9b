/* writer.c: protobuf lets the elements of repeated fields interleave, so the graph's inputs,
 * constants and nodes all go into one buffer, as they come. The numbers are those of onnx.proto. */
#include "onnxruntime/writer.h"

#include "base/proto_wire.h"
#include "onnxruntime/ort_api.h"

#include <stdio.h>

#define IR_VERSION 8

enum {
    MODEL_IR_VERSION = 1,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    OPSET_VERSION = 2
};
enum {
    GRAPH_NODE = 1,
    GRAPH_NAME = 2,
    GRAPH_CONSTANT = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12
};
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_TYPE = 4,
    NODE_ATTRIBUTE = 5
};
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_REAL = 2,
    ATTRIBUTE_INTEGER = 3,
    ATTRIBUTE_TEXT = 4,
    ATTRIBUTE_INTEGERS = 8
};
enum {
    ATTRIBUTE_KIND = 20,
    KIND_REAL = 1,
    KIND_INTEGER = 2,
    KIND_TEXT = 3,
    KIND_INTEGERS = 7
};
enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_STRING = 6,
    TENSOR_NAME = 8,
    TENSOR_BYTES = 9
};
enum {
    INFO_NAME = 1,
    INFO_TYPE = 2,
    TYPE_TENSOR = 1,
    TYPE_ELEMENT = 1,
    TYPE_SHAPE = 2
};
enum {
    SHAPE_DIM = 1,
    DIM_SIZE = 1,
    DIM_SYMBOL = 2
};

/* The engine's numbers are ONNX's. Calling engine.c for them would make a writer need a server. */
#define ELEMENT_TYPE_ROW(ours, theirs, value) [WK_TYPE_##ours] = (value),
static const uint8_t element_types[WK_TYPE_COUNT] = {WK_ORT_ELEMENT_TYPES(ELEMENT_TYPE_ROW)};

void wk_onnx_writer_fini(wk_onnx_writer *writer)
{
    wk_buf_fini(&writer->graph);
}

wk_onnx_name wk_onnx_name_of(wk_onnx_value value)
{
    wk_onnx_name name;
    snprintf(name.text, sizeof name.text, "t%u", value);
    return name;
}

static void add_name(wk_buf *buf, uint32_t number, wk_onnx_value value)
{
    wk_onnx_name name = wk_onnx_name_of(value);
    wk_proto_add_bytes(buf, number, wk_str_of(name.text));
}

static void declare(wk_buf *buf, uint32_t number, wk_onnx_value value, const wk_onnx_form *form)
{
    size_t info = wk_proto_open(buf, number);
    add_name(buf, INFO_NAME, value);
    size_t type = wk_proto_open(buf, INFO_TYPE);
    size_t tensor = wk_proto_open(buf, TYPE_TENSOR);
    wk_proto_add_varint(buf, TYPE_ELEMENT, element_types[form->type]);
    size_t shape = wk_proto_open(buf, TYPE_SHAPE);
    for (size_t i = 0; i < form->rank; i++) {
        size_t dim = wk_proto_open(buf, SHAPE_DIM);
        if (form->dims[i] >= 0)
            wk_proto_add_varint(buf, DIM_SIZE, (uint64_t)form->dims[i]);
        else if (i == 0 && form->is_batch)
            wk_proto_add_bytes(buf, DIM_SYMBOL, WK_STR("batch"));
        wk_proto_close(buf, dim);
    }
    wk_proto_close(buf, shape);
    wk_proto_close(buf, tensor);
    wk_proto_close(buf, type);
    wk_proto_close(buf, info);
}

wk_onnx_value wk_onnx_input_of(wk_onnx_writer *writer, const wk_onnx_form *form)
{
    declare(&writer->graph, GRAPH_INPUT, ++writer->value_count, form);
    return writer->value_count;
}

void wk_onnx_output_of(wk_onnx_writer *writer, wk_onnx_value value, const wk_onnx_form *form)
{
    declare(&writer->graph, GRAPH_OUTPUT, value, form);
}

wk_onnx_value wk_onnx_input(wk_onnx_writer *writer, const int64_t *dims, size_t rank)
{
    return wk_onnx_input_of(writer, &(wk_onnx_form){WK_TYPE_FP32, dims, rank, true});
}

void wk_onnx_output(wk_onnx_writer *writer, wk_onnx_value value, const int64_t *dims, size_t rank)
{
    wk_onnx_output_of(writer, value, &(wk_onnx_form){WK_TYPE_FP32, dims, rank, true});
}

static size_t element_count(const wk_onnx_form *form)
{
    size_t count = 1;
    for (size_t i = 0; i < form->rank; i++)
        count *= (size_t)form->dims[i];
    return count;
}

/* All of a constant but the `size` bytes of the fields with its elements, which come next. Its
 * length is written first, so that they never move. */
static wk_onnx_value begin_constant(wk_onnx_writer *writer, const wk_onnx_form *form, size_t size)
{
    wk_buf head = {0};
    wk_proto_add_packed(&head, TENSOR_DIMS, form->dims, form->rank);
    wk_proto_add_varint(&head, TENSOR_TYPE, element_types[form->type]);
    add_name(&head, TENSOR_NAME, ++writer->value_count);
    wk_proto_add_length(&writer->graph, GRAPH_CONSTANT, head.len + size);
    wk_buf_add_str(&writer->graph, wk_buf_str(&head));
    writer->graph.failed |= head.failed;
    wk_buf_fini(&head);
    return writer->value_count;
}

wk_onnx_value wk_onnx_constant(wk_onnx_writer *writer, const wk_onnx_form *form, char **elements)
{
    size_t size = element_count(form) * wk_type_size(form->type);
    wk_onnx_value value = begin_constant(writer, form, wk_proto_bytes_size(TENSOR_BYTES, size));
    wk_proto_add_length(&writer->graph, TENSOR_BYTES, size);
    *elements = wk_buf_reserve(&writer->graph, size);
    if (*elements)
        writer->graph.len += size;
    return value;
}

wk_onnx_value wk_onnx_strings(wk_onnx_writer *writer, const wk_onnx_form *form,
                              const wk_str *strings)
{
    size_t count = element_count(form);
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += wk_proto_bytes_size(TENSOR_STRING, strings[i].len);
    wk_onnx_value value = begin_constant(writer, form, size);
    for (size_t i = 0; i < count; i++)
        wk_proto_add_bytes(&writer->graph, TENSOR_STRING, strings[i]);
    return value;
}

static wk_onnx_value copy_constant(wk_onnx_writer *writer, const wk_onnx_form *form,
                                   const void *source)
{
    char *elements = NULL;
    wk_onnx_value value = wk_onnx_constant(writer, form, &elements);
    size_t size = element_count(form) * wk_type_size(form->type);
    if (elements && size)
        memcpy(elements, source, size);
    return value;
}

wk_onnx_value wk_onnx_floats(wk_onnx_writer *writer, const void *floats, const int64_t *dims,
                             size_t rank)
{
    return copy_constant(writer, &(wk_onnx_form){WK_TYPE_FP32, dims, rank, false}, floats);
}

wk_onnx_value wk_onnx_integers(wk_onnx_writer *writer, const int64_t *integers, size_t count)
{
    int64_t size = (int64_t)count;
    return copy_constant(writer, &(wk_onnx_form){WK_TYPE_INT64, &size, 1, false}, integers);
}

static void add_attribute(wk_buf *buf, const wk_onnx_attribute *attribute)
{
    size_t mark = wk_proto_open(buf, NODE_ATTRIBUTE);
    wk_proto_add_bytes(buf, ATTRIBUTE_NAME, wk_str_of(attribute->name));
    if (attribute->real) {
        wk_buf_add_char(buf, (char)WK_PROTO_TAG(ATTRIBUTE_REAL, WK_WIRE_FIXED32));
        wk_buf_add(buf, attribute->real, sizeof *attribute->real);
        wk_proto_add_varint(buf, ATTRIBUTE_KIND, KIND_REAL);
    } else if (attribute->text) {
        wk_proto_add_bytes(buf, ATTRIBUTE_TEXT, wk_str_of(attribute->text));
        wk_proto_add_varint(buf, ATTRIBUTE_KIND, KIND_TEXT);
    } else if (attribute->integers) {
        wk_proto_add_packed(buf, ATTRIBUTE_INTEGERS, attribute->integers, attribute->count);
        wk_proto_add_varint(buf, ATTRIBUTE_KIND, KIND_INTEGERS);
    } else {
        wk_proto_add_varint(buf, ATTRIBUTE_INTEGER, (uint64_t)attribute->integer);
        wk_proto_add_varint(buf, ATTRIBUTE_KIND, KIND_INTEGER);
    }
    wk_proto_close(buf, mark);
}

wk_onnx_value wk_onnx_add(wk_onnx_writer *writer, const wk_onnx_node *node)
{
    wk_buf *buf = &writer->graph;
    size_t mark = wk_proto_open(buf, GRAPH_NODE);
    for (size_t i = 0; i < node->input_count; i++)
        add_name(buf, NODE_INPUT, node->inputs[i]);
    add_name(buf, NODE_OUTPUT, ++writer->value_count);
    if (writer->label) { /* no two nodes may have one name */
        size_t name = wk_proto_open(buf, NODE_NAME);
        wk_buf_addf(buf, "%s, node %u", writer->label, writer->value_count);
        wk_proto_close(buf, name);
    }
    wk_proto_add_bytes(buf, NODE_TYPE, wk_str_of(node->type));
    for (size_t i = 0; i < WK_COUNT_OF(node->attributes) && node->attributes[i].name; i++)
        add_attribute(buf, &node->attributes[i]);
    wk_proto_close(buf, mark);
    return writer->value_count;
}

wk_error *wk_onnx_finish(wk_onnx_writer *writer, wk_buf *out)
{
    wk_proto_add_bytes(&writer->graph, GRAPH_NAME, WK_STR("translated"));
    wk_proto_add_varint(out, MODEL_IR_VERSION, IR_VERSION);
    size_t opset = wk_proto_open(out, MODEL_OPSET);
    wk_proto_add_varint(out, OPSET_VERSION, WK_ONNX_OPSET);
    wk_proto_close(out, opset);
    wk_proto_add_bytes(out, MODEL_GRAPH, wk_buf_str(&writer->graph));
    bool has_failed = writer->graph.failed || out->failed;
    wk_onnx_writer_fini(writer);
    if (has_failed)
        return wk_error_no_memory();
    if (out->len > INT32_MAX)
        return wk_errorf(WK_UNSUPPORTED, "its graph has %zu bytes, and ONNX allows 2 GiB",
                         out->len);
    return NULL;
}
