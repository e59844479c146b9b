/* v1_header_fuzz.c: Triton 1's InferRequestHeader: as text after a `t`, and from the wire after any
 * other byte. One that is accepted, written in either form, must read back the same. */
#include "base/proto_wire.h"
#include "frontend/v1/header.h"
#include "fuzz.h"

#include <inttypes.h>

typedef struct {
    wk_buf text;
    wk_buf wire;
} forms;

static void put_fields(const wk_v1_field *fields, const void *object, forms *out);

static void put_number(const wk_v1_field *field, uint64_t number, forms *out)
{
    wk_buf_addf(&out->text, field->kind == WK_V1_DIMS ? "%s: %" PRId64 " " : "%s: %" PRIu64 " ",
                field->name.ptr, number);
    wk_proto_add_varint(&out->wire, field->number, number);
}

static void put_string(const wk_v1_field *field, wk_str text, forms *out)
{
    wk_buf_addf(&out->text, "%s: '", field->name.ptr);
    for (size_t i = 0; i < text.len; i++)
        wk_buf_addf(&out->text, "\\%03o", (unsigned char)text.ptr[i]);
    wk_buf_add_text(&out->text, "' ");
    wk_proto_add_bytes(&out->wire, field->number, text);
}

/* NOLINTBEGIN(misc-no-recursion): no table leads back to itself */
static void put_message(const wk_v1_field *field, const void *object, forms *out)
{
    wk_buf_addf(&out->text, "%s { ", field->name.ptr);
    size_t mark = wk_proto_open(&out->wire, field->number);
    put_fields(field->fields, object, out);
    wk_proto_close(&out->wire, mark);
    wk_buf_add_text(&out->text, "} ");
}

static void put_fields(const wk_v1_field *fields, const void *object, forms *out)
{
    const wk_v1_tensor *tensor = object; /* for the kinds that only a tensor has */
    for (const wk_v1_field *field = fields; field->name.len; field++) {
        const void *value = (const char *)object + field->offset;
        if (field->kind == WK_V1_STRING)
            put_string(field, *(const wk_str *)value, out);
        else if (field->kind == WK_V1_UINT32 || field->kind == WK_V1_UINT64)
            put_number(field, *(const uint64_t *)value, out);
        else if (field->kind == WK_V1_DIMS)
            for (uint32_t i = 0; i < tensor->rank; i++)
                put_number(field, (uint64_t)tensor->dims[i], out);
        else if (field->kind == WK_V1_TENSORS)
            for (wk_v1_tensor *each = ((const wk_v1_tensors *)value)->first; each;
                 each = each->next)
                put_message(field, each, out);
        else if (field->kind == WK_V1_PART || tensor->shared.region.ptr)
            put_message(field, tensor, out);
    }
}
/* NOLINTEND(misc-no-recursion) */

static void forms_fini(forms *self)
{
    wk_buf_fini(&self->text);
    wk_buf_fini(&self->wire);
}

static void expect(const wk_v1_header *header, const forms *first)
{
    forms second = {0};
    put_fields(wk_v1_header_fields, header, &second);
    fuzz_same(wk_buf_str(&first->text), wk_buf_str(&second.text));
    forms_fini(&second);
}

static void check_reads_back(const wk_v1_header *header, wk_arena *arena)
{
    forms first = {0};
    wk_v1_header from_wire = {0}, from_text = {0};
    put_fields(wk_v1_header_fields, header, &first);
    fuzz_must(wk_v1_header_from_wire(wk_buf_str(&first.wire), arena, &from_wire));
    expect(&from_wire, &first);
    /* Text has no way to say a NUL. */
    if (!strstr(wk_buf_text(&first.text), "\\000")) {
        fuzz_must(wk_v1_header_from_text(wk_buf_str(&first.text), arena, &from_text));
        expect(&from_text, &first);
    }
    fuzz_show(wk_buf_str(&first.wire));
    forms_fini(&first);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wk_str input = fuzz_input(data, size);
    bool is_text = fuzz_take_byte(&input) == 't';
    wk_arena arena = {0};
    wk_v1_header header = {0};
    wk_str text = {wk_arena_text(&arena, input), input.len};
    if (fuzz_accepts(is_text ? wk_v1_header_from_text(text, &arena, &header)
                             : wk_v1_header_from_wire(input, &arena, &header)))
        check_reads_back(&header, &arena);
    else
        fuzz_show(WK_STR(""));
    wk_arena_fini(&arena);
    return 0;
}
