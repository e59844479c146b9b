/* header.c: the fields of an InferRequestHeader, and its reader for the wire; see header.h. */
#include "frontend/v1/header.h"

#include "base/proto_wire.h"
#include "net/limits.h"

#define FIELD(name_, number_, kind_)                                                               \
    .name = {name_, sizeof(name_) - 1}, .number = (number_), .kind = WK_V1_##kind_
#define IN_TENSOR(member) .offset = offsetof(wk_v1_tensor, member)
#define IN_HEADER(member) .offset = offsetof(wk_v1_header, member)

static const wk_v1_field shared_fields[] = {
    {FIELD("name", 1, STRING), IN_TENSOR(shared.region)},
    {FIELD("offset", 2, UINT64), IN_TENSOR(shared.offset)},
    {FIELD("byte_size", 3, UINT64), IN_TENSOR(shared.byte_size)},
    {.number = 0},
};

static const wk_v1_field input_fields[] = {
    {FIELD("name", 1, STRING), IN_TENSOR(name)},
    {FIELD("dims", 2, DIMS)},
    {FIELD("batch_byte_size", 3, UINT64), IN_TENSOR(batch_byte_size)},
    {FIELD("shared_memory", 4, SHARED), .fields = shared_fields},
    {.number = 0},
};

static const wk_v1_field class_fields[] = {
    {FIELD("count", 1, UINT32), IN_TENSOR(classes)},
    {.number = 0},
};

static const wk_v1_field output_fields[] = {
    {FIELD("name", 1, STRING), IN_TENSOR(name)},
    {FIELD("cls", 3, PART), .fields = class_fields},
    {FIELD("shared_memory", 4, SHARED), .fields = shared_fields},
    {.number = 0},
};

const wk_v1_field wk_v1_header_fields[] = {
    {FIELD("batch_size", 1, UINT32), IN_HEADER(batch_size)},
    {FIELD("input", 2, TENSORS), IN_HEADER(inputs), .fields = input_fields},
    {FIELD("output", 3, TENSORS), IN_HEADER(outputs), .fields = output_fields},
    {FIELD("correlation_id", 4, UINT64), IN_HEADER(correlation_id)},
    {FIELD("id", 5, UINT64), IN_HEADER(id)},
    {FIELD("flags", 6, UINT32), IN_HEADER(flags)},
    {FIELD("priority", 7, UINT32), IN_HEADER(priority)},
    {FIELD("timeout_microseconds", 8, UINT64), IN_HEADER(timeout_us)},
    {.number = 0},
};

wk_error *wk_v1_field_enter(const wk_v1_field *field, void *object, wk_arena *arena, void **out)
{
    *out = object;
    wk_v1_tensor *tensor = object;
    if (field->kind == WK_V1_SHARED && !tensor->shared.region.ptr)
        tensor->shared.region = WK_STR("");
    if (field->kind != WK_V1_TENSORS)
        return NULL;

    wk_v1_tensors *list = (void *)((char *)object + field->offset);
    if (list->count == wk_limits.tensors)
        return wk_errorf(WK_INVALID_ARG, "a request may have at most %zu %ss", wk_limits.tensors,
                         field->name.ptr);
    tensor = wk_arena_alloc(arena, sizeof *tensor);
    if (!tensor)
        return wk_error_no_memory();
    *tensor = (wk_v1_tensor){.name = WK_STR("")};
    if (list->count++)
        list->last->next = tensor;
    else
        list->first = tensor;
    *out = list->last = tensor;
    return NULL;
}

wk_error *wk_v1_tensor_add_dimension(wk_v1_tensor *tensor, wk_arena *arena, int64_t size)
{
    if (tensor->rank == wk_limits.dimensions)
        return wk_errorf(WK_INVALID_ARG,
                         "invalid shape for input '%.*s': at most %zu dimensions are allowed",
                         WK_STR_ARG(tensor->name), wk_limits.dimensions);
    int64_t *dims =
        wk_arena_make_room(arena, tensor->dims, sizeof *dims, tensor->rank, &tensor->capacity);
    if (!dims)
        return wk_error_no_memory();
    dims[tensor->rank++] = size;
    tensor->dims = dims;
    return NULL;
}

static WK_COLD wk_error *malformed(void)
{
    return wk_errorf(WK_INVALID_ARG, "Unable to parse request: meta_data is not valid protobuf; a "
                                     "field is cut short or has no such wire type");
}

static wk_error *read_message(const wk_v1_field *fields, wk_str message, wk_arena *arena,
                              void *object);

static wk_error *read_number(const wk_v1_field *field, uint64_t value, wk_arena *arena,
                             void *object)
{
    if (field->kind == WK_V1_DIMS)
        return wk_v1_tensor_add_dimension(object, arena, (int64_t)value);
    if (field->kind == WK_V1_UINT32)
        value = (uint32_t)value;
    if (field->kind == WK_V1_UINT32 || field->kind == WK_V1_UINT64)
        memcpy((char *)object + field->offset, &value, sizeof value);
    return NULL;
}

static wk_error *read_bytes(const wk_v1_field *field, wk_str bytes, wk_arena *arena, void *object)
{
    if (field->fields) {
        WK_TRY(wk_v1_field_enter(field, object, arena, &object));
        return read_message(field->fields, bytes, arena, object);
    }
    if (field->kind == WK_V1_STRING)
        memcpy((char *)object + field->offset, &bytes, sizeof bytes);
    for (uint64_t size; field->kind == WK_V1_DIMS && bytes.len;) {
        if (!wk_proto_take_varint(&bytes, &size))
            return malformed();
        WK_TRY(wk_v1_tensor_add_dimension(object, arena, (int64_t)size));
    }
    return NULL;
}

/* A field with the wrong wire type counts as unknown, and is skipped. */
static wk_error *read_message(const wk_v1_field *fields, wk_str message, wk_arena *arena,
                              void *object)
{
    wk_proto_reader reader = {.rest = message};
    for (wk_proto_field found; wk_proto_next(&reader, &found);) {
        for (const wk_v1_field *field = fields; field->number; field++) {
            if (found.tag == WK_PROTO_VARINT(field->number))
                WK_TRY(read_number(field, found.value, arena, object));
            else if (found.tag == WK_PROTO_BYTES(field->number))
                WK_TRY(read_bytes(field, found.bytes, arena, object));
            else
                continue;
            break;
        }
    }
    return reader.malformed ? malformed() : NULL;
}

wk_error *wk_v1_header_from_wire(wk_str message, wk_arena *arena, wk_v1_header *header)
{
    return read_message(wk_v1_header_fields, message, arena, header);
}
