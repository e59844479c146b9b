/* netdef.c: the numbers are those of caffe2.proto. Devices, engines and the net's type say only
 * how Caffe2 would have run it, and are passed over. */
#include "caffe2/netdef.h"

#include "base/proto_wire.h"
#include "base/stub_file.h"

#define NET_OPERATOR WK_PROTO_BYTES(2)
#define NET_EXTERNAL_INPUT WK_PROTO_BYTES(7)
#define OPERATOR_INPUT WK_PROTO_BYTES(1)
#define OPERATOR_OUTPUT WK_PROTO_BYTES(2)
#define OPERATOR_TYPE WK_PROTO_BYTES(4)
#define OPERATOR_ARGUMENT WK_PROTO_BYTES(5)
#define ARGUMENT_NAME WK_PROTO_BYTES(1)
#define ARGUMENT_REAL WK_PROTO_TAG(2, WK_WIRE_FIXED32)
#define ARGUMENT_INTEGER WK_PROTO_VARINT(3)
#define ARGUMENT_TEXT WK_PROTO_BYTES(4)
#define ARGUMENT_REALS WK_PROTO_TAG(5, WK_WIRE_FIXED32)
#define ARGUMENT_PACKED_REALS WK_PROTO_BYTES(5)
#define ARGUMENT_INTEGERS WK_PROTO_VARINT(6)
#define ARGUMENT_PACKED_INTEGERS WK_PROTO_BYTES(6)
#define ARGUMENT_TEXTS WK_PROTO_BYTES(7)

#define ONNX_FIRST_BYTE WK_PROTO_VARINT(1) /* its ir_version; a NetDef's field 1 is a name */
#define TEXT_SAMPLE_BYTES ((size_t)512)

typedef struct {
    wk_arena *arena;
    size_t part_count;
} parser;

/* Takes the unpacked floats at the front, which are nearly all of an init net, and counts them.
 * Copies them too, unless `floats` is NULL. */
static inline size_t take_reals(wk_str *rest, char *floats)
{
    const size_t step = 1 + sizeof(float);
    const char *at = rest->ptr;
    size_t count = 0;
    for (size_t most = rest->len / step; count < most && *at == ARGUMENT_REALS; count++, at += step)
        if (floats)
            memcpy(floats + count * sizeof(float), at + 1, sizeof(float));
    *rest = (wk_str){at, rest->len - count * step};
    return count;
}

static bool count_varints(wk_str packed, size_t *count)
{
    for (uint64_t value; packed.len; ++*count)
        if (!wk_proto_take_varint(&packed, &value))
            return false;
    return true;
}

static bool parse_argument(wk_str bytes, wk_c2_argument *argument)
{
    *argument = (wk_c2_argument){.name = WK_STR(""), .encoded = bytes};
    wk_proto_reader reader = {.rest = bytes};
    for (wk_proto_field field; wk_proto_next(&reader, &field);) {
        switch (field.tag) {
        case ARGUMENT_NAME:
            argument->name = field.bytes;
            break;
        case ARGUMENT_REAL:
            argument->has_real = true;
            memcpy(&argument->real, &field.value, sizeof argument->real);
            break;
        case ARGUMENT_INTEGER:
            argument->has_integer = true;
            argument->integer = (int64_t)field.value;
            break;
        case ARGUMENT_TEXT:
            argument->has_text = true;
            argument->text = field.bytes;
            break;
        case ARGUMENT_REALS:
            argument->real_count += 1 + take_reals(&reader.rest, NULL);
            break;
        case ARGUMENT_PACKED_REALS:
            if (field.bytes.len % sizeof(float))
                return false;
            argument->real_count += field.bytes.len / sizeof(float);
            break;
        case ARGUMENT_INTEGERS:
            argument->integer_count++;
            break;
        case ARGUMENT_PACKED_INTEGERS:
            if (!count_varints(field.bytes, &argument->integer_count))
                return false;
            break;
        case ARGUMENT_TEXTS:
            argument->text_count++;
            break;
        default:
            break;
        }
    }
    return !reader.malformed;
}

void wk_c2_copy_reals(const wk_c2_argument *argument, void *floats)
{
    char *out = floats;
    wk_proto_reader reader = {.rest = argument->encoded};
    for (wk_proto_field field; wk_proto_next(&reader, &field);) {
        if (field.tag == ARGUMENT_REALS) {
            memcpy(out, &field.value, sizeof(float));
            out += sizeof(float);
            out += take_reals(&reader.rest, out) * sizeof(float);
        } else if (field.tag == ARGUMENT_PACKED_REALS) {
            memcpy(out, field.bytes.ptr, field.bytes.len);
            out += field.bytes.len;
        }
    }
}

void wk_c2_copy_integers(const wk_c2_argument *argument, void *integers, size_t size)
{
    char *out = integers;
    wk_proto_reader reader = {.rest = argument->encoded};
    for (wk_proto_field field; wk_proto_next(&reader, &field);) {
        if (field.tag == ARGUMENT_INTEGERS) {
            memcpy(out, &field.value, size);
            out += size;
        } else if (field.tag == ARGUMENT_PACKED_INTEGERS) {
            for (; wk_proto_take_varint(&field.bytes, &field.value); out += size)
                memcpy(out, &field.value, size);
        }
    }
}

void wk_c2_copy_texts(const wk_c2_argument *argument, wk_str *texts)
{
    wk_proto_reader reader = {.rest = argument->encoded};
    for (wk_proto_field field; wk_proto_next(&reader, &field);)
        if (field.tag == ARGUMENT_TEXTS)
            *texts++ = field.bytes;
}

static wk_error *count_part(parser *state)
{
    if (++state->part_count <= WK_C2_MAX_PARTS)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "it has more than %d operators, arguments and names",
                     WK_C2_MAX_PARTS);
}

static wk_error *add_name(parser *state, wk_c2_names *list, wk_str name)
{
    WK_TRY(count_part(state));
    wk_str *names =
        wk_arena_make_room(state->arena, list->names, sizeof *names, list->count, &list->capacity);
    if (!names)
        return wk_error_no_memory();
    list->names = names;
    names[list->count++] = name;
    return NULL;
}

static wk_error *parse_operator(parser *state, wk_str bytes, uint32_t number, wk_c2_operator *op)
{
    WK_TRY(count_part(state));
    *op = (wk_c2_operator){0};
    wk_c2_argument arguments[WK_C2_MAX_ARGUMENTS];
    wk_proto_reader reader = {.rest = bytes};
    for (wk_proto_field field; !reader.malformed && wk_proto_next(&reader, &field);) {
        if (field.tag == OPERATOR_INPUT) {
            WK_TRY(add_name(state, &op->inputs, field.bytes));
        } else if (field.tag == OPERATOR_OUTPUT) {
            WK_TRY(add_name(state, &op->outputs, field.bytes));
        } else if (field.tag == OPERATOR_TYPE) {
            op->type = field.bytes;
        } else if (field.tag == OPERATOR_ARGUMENT) {
            WK_TRY(count_part(state));
            if (op->argument_count == WK_C2_MAX_ARGUMENTS)
                return wk_errorf(WK_INVALID_ARG, "operator %u has more than %d arguments", number,
                                 WK_C2_MAX_ARGUMENTS);
            reader.malformed = !parse_argument(field.bytes, &arguments[op->argument_count++]);
        }
    }
    if (reader.malformed)
        return wk_errorf(WK_INVALID_ARG, "operator %u is damaged", number);
    if (!op->type.len)
        return wk_errorf(WK_INVALID_ARG, "operator %u has no type", number);
    op->arguments = wk_arena_copy(state->arena, arguments, op->argument_count * sizeof *arguments);
    return op->arguments ? NULL : wk_error_no_memory();
}

static wk_error *parse_net(parser *state, wk_str bytes, wk_c2_net *net)
{
    uint32_t capacity = 0;
    size_t intact = 0;
    wk_proto_reader reader = {.rest = bytes};
    for (wk_proto_field field; wk_proto_next(&reader, &field);) {
        intact = bytes.len - reader.rest.len;
        if (field.tag == NET_EXTERNAL_INPUT)
            WK_TRY(add_name(state, &net->external_inputs, field.bytes));
        if (field.tag != NET_OPERATOR)
            continue;
        uint32_t at = net->operator_count++;
        net->operators =
            wk_arena_make_room(state->arena, net->operators, sizeof *net->operators, at, &capacity);
        if (!net->operators)
            return wk_error_no_memory();
        WK_TRY(parse_operator(state, field.bytes, at + 1, &net->operators[at]));
    }
    if (!reader.malformed)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "it is cut short or damaged after %u operators, at byte %zu of %zu",
                     net->operator_count, intact, bytes.len);
}

static bool is_text(wk_str bytes)
{
    for (size_t i = 0; i < WK_MIN(bytes.len, TEXT_SAMPLE_BYTES); i++) {
        unsigned char c = (unsigned char)bytes.ptr[i];
        if (c < ' ' && c != '\n' && c != '\r' && c != '\t')
            return false;
    }
    return true;
}

/* What a file is in place of a NetDef, or NULL. Text can parse by chance, as unknown fields; but a
 * net that has only a name is also printable. */
static const char *other_format(wk_str bytes, bool has_parsed, const wk_c2_net *net)
{
    if (!bytes.len || (has_parsed && (net->operator_count || bytes.ptr[0] == '\n')))
        return NULL;
    if (wk_is_lfs_pointer(bytes))
        return "it is a Git LFS pointer: run `git lfs pull`";
    if (bytes.ptr[0] == ONNX_FIRST_BYTE)
        return "it begins as an ONNX model does, whose platform is onnxruntime_onnx";
    if (is_text(bytes))
        return "it is text, and the binary form is needed (predict_net.pb, not predict_net.pbtxt)";
    return NULL;
}

wk_error *wk_c2_net_parse(const char *file, wk_str bytes, wk_arena *arena, wk_c2_net *net)
{
    *net = (wk_c2_net){.file = file};
    wk_error *err = parse_net(&(parser){.arena = arena}, bytes, net);
    if (err == wk_error_no_memory())
        return err;
    const char *other = other_format(bytes, !err, net);
    if (other) {
        wk_error_free(err);
        err = wk_errorf(WK_INVALID_ARG, "%s", other);
    }
    return wk_error_wrap(err, "cannot read '%s' as a NetDef", file);
}
