/* tensor_json_fuzz.c: an inference request in JSON. What is accepted is JSON, and its memory
 * follows its size. Its tensors, written as a response and read again, are the same bits. */
#include "frontend/json_request.h"
#include "frontend/json_response.h"
#include "fuzz.h"
#include "net/limits.h"

#include <jansson.h>

#define MOST_TENSORS 16

typedef struct {
    wk_arena arena;
    size_t room;
} memory;

static wk_error *allocate(void *context, size_t size, char **out)
{
    memory *self = context;
    FUZZ_CHECK(size <= self->room);
    self->room -= size;
    *out = wk_arena_alloc(&self->arena, size);
    return *out ? NULL : wk_error_no_memory();
}

static wk_error *read_request(wk_str text, memory *self, wk_json_request *out)
{
    self->room = 16 * text.len + 1024;
    wk_json_memory from = {
        .arena = &self->arena, .alloc = allocate, .context = self, .max_tensor_size = 1 << 20};
    return wk_json_read_request(text, &from, out);
}

static bool is_json(wk_str text, wk_arena *arena)
{
    wk_json json = wk_json_start(text, arena);
    wk_json_skip(&json);
    return fuzz_accepts(wk_json_finish(&json));
}

/* Ours takes more than jansson: NaN, huge numbers, and bytes that are not UTF-8. */
static void check_refusal(wk_str text)
{
    size_t brackets = 0;
    for (size_t i = 0; i < text.len; i++)
        brackets += text.ptr[i] == '[' || text.ptr[i] == '{';
    if (brackets < wk_limits.nesting && !memchr(text.ptr, '\0', text.len))
        FUZZ_CHECK(!json_loadb(text.ptr, text.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL));
}

static void check_size(const wk_json_tensor *input)
{
    uint64_t count = 0;
    wk_str rest = input->data;
    FUZZ_CHECK(wk_shape_elements(input->shape, input->rank, &count) && count == input->count);
    if (input->type != WK_TYPE_BYTES) {
        FUZZ_CHECK(rest.len == count * wk_type_size(input->type));
        return;
    }
    for (wk_str element; wk_bytes_next(&rest, &element);)
        count--;
    FUZZ_CHECK(!count && !rest.len);
}

static void read_back(const wk_result *result, char *text, size_t size, memory *self)
{
    static const char key[] = "\"outputs\"";
    char *at = memmem(text, size, key, sizeof key - 1);
    FUZZ_CHECK(at);
    memcpy(at, " \"inputs\"", sizeof key - 1); /* NOLINT(bugprone-not-null-terminated-result) */
    wk_json_request request;
    fuzz_must(read_request((wk_str){text, size}, self, &request));
    const wk_json_tensor *input = request.inputs;
    for (size_t i = 0; i < result->output_count; i++, input = input->next) {
        FUZZ_CHECK(input && input->type == result->outputs[i].type);
        fuzz_same(input->data, result->outputs[i].data);
    }
}

static void round_trip(const wk_json_request *request, memory *self)
{
    wk_output outputs[MOST_TENSORS];
    wk_result result = {.id = WK_STR(""), .model_name = WK_STR("m"), .outputs = outputs};
    for (const wk_json_tensor *input = request->inputs; input; input = input->next) {
        if (input->is_binary || input->region.ptr || result.output_count == MOST_TENSORS)
            continue;
        check_size(input);
        outputs[result.output_count++] = (wk_output){.name = WK_STR("y"),
                                                     .type = input->type,
                                                     .shape = input->shape,
                                                     .rank = input->rank,
                                                     .count = input->count,
                                                     .data = input->data};
    }
    if (!result.output_count)
        return;
    char *room = malloc(wk_json_response_room(&result));
    wk_str text;
    FUZZ_CHECK(room);
    if (fuzz_accepts(wk_json_write_response(&result, room, &text))) {
        char *copy = fuzz_copy(text);
        read_back(&result, copy, text.len, self);
        free(copy);
    }
    free(room);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wk_str text = fuzz_input(data, size);
    memory self = {0};
    wk_json_request request;
    bool is_valid = is_json(text, &self.arena);
    if (!is_valid)
        check_refusal(text);
    if (fuzz_accepts(read_request(text, &self, &request))) {
        FUZZ_CHECK(is_valid);
        round_trip(&request, &self);
    }
    wk_arena_fini(&self.arena);
    return 0;
}
