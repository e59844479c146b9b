/* plan.c: see plan.h. A file is a header, the tables and constants, and the program in JSON.
 * It is read rather than mapped, so nothing that later happens to it can reach a model. */
#include "nvtabular/plan.h"

#include "kit/model.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define MAGIC "WHELKNVT"

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t checksum; /* CRC-32 of all that follows the header */
    wk_digest key;
    uint64_t program_at;
    uint64_t size;
} header;

static const wk_nvt_operation *const operation_tables[] = {
    wk_nvt_input_operations, wk_nvt_number_operations, wk_nvt_lookup_operations,
    wk_nvt_hash_operations,  wk_nvt_row_operations,
};

static wk_error *malformed(const char *what)
{
    return wk_errorf(WK_INVALID_ARG, "it has a malformed %s", what);
}

static wk_error *read_at(int file, void *bytes, size_t size, size_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            return wk_errorf(WK_INVALID_ARG, "%s", got ? strerror(errno) : "it is cut short");
        done += (size_t)WK_MAX(got, 0);
    }
    return NULL;
}

static wk_error *read_bytes(wk_nvt_plan *plan, int file, wk_digest key, header *head)
{
    struct stat status;
    WK_TRY(read_at(file, head, sizeof *head, 0));
    if (memcmp(head->magic, MAGIC, sizeof head->magic) != 0)
        return wk_errorf(WK_INVALID_ARG, "it is not a plan");
    if (head->version != WK_NVT_PLAN_VERSION)
        return wk_errorf(WK_INVALID_ARG, "it has format %u, not %d", head->version,
                         WK_NVT_PLAN_VERSION);
    if (memcmp(&head->key, &key, sizeof key) != 0)
        return wk_errorf(WK_INVALID_ARG, "it was compiled from something else");
    if (fstat(file, &status) != 0 || (uint64_t)status.st_size != head->size ||
        head->program_at < sizeof *head || head->program_at > head->size)
        return wk_errorf(WK_INVALID_ARG, "its size is not what its header says");
    char *bytes = malloc(head->size);
    if (!bytes)
        return wk_error_no_memory();
    plan->bytes = (wk_buf){.ptr = bytes, .len = head->size, .capacity = head->size};
    size_t rest = head->size - sizeof *head;
    memcpy(bytes, head, sizeof *head);
    WK_TRY(read_at(file, bytes + sizeof *head, rest, sizeof *head));
    if (crc32_z(0, (const Bytef *)bytes + sizeof *head, rest) != head->checksum)
        return wk_errorf(WK_INVALID_ARG, "its checksum is wrong");
    return NULL;
}

/* place is [offset, size], or NULL for no bytes. */
static wk_error *locate(const wk_nvt_plan *plan, const json_t *place, wk_str *out)
{
    uint64_t at = (uint64_t)json_integer_value(json_array_get(place, 0));
    uint64_t size = (uint64_t)json_integer_value(json_array_get(place, 1));
    if (at % sizeof(int64_t) || at > plan->bytes.len || size > plan->bytes.len - at)
        return malformed("table");
    *out = (wk_str){plan->bytes.ptr + at, size};
    return NULL;
}

/* The table has each text's length, or -1 for a null. */
static wk_error *read_texts(wk_nvt_plan *plan, const json_t *entry, wk_nvt_step *step)
{
    const int32_t *lengths = (const void *)step->table.ptr;
    size_t count = step->table.len / sizeof *lengths;
    wk_str rest = {0};
    WK_TRY(locate(plan, json_object_get(entry, "text"), &rest));
    wk_str *texts = wk_arena_array(&plan->arena, count, sizeof *texts);
    if (!texts)
        return wk_error_no_memory();
    for (size_t i = 0; i < count; i++) {
        if (lengths[i] < 0)
            continue;
        if ((size_t)lengths[i] > rest.len)
            return malformed("text");
        texts[i] = (wk_str){rest.ptr, (size_t)lengths[i]};
        rest = (wk_str){rest.ptr + lengths[i], rest.len - texts[i].len};
    }
    step->constant.texts = texts;
    step->constant.count = count;
    return NULL;
}

static wk_error *read_constant(wk_nvt_plan *plan, const json_t *entry, wk_nvt_step *step)
{
    bool are_offsets = step->x.whole && step->type == WK_TYPE_INT64;
    step->constant.kind = are_offsets ? WK_NVT_OFFSETS : wk_nvt_kind_of(step->type);
    if (step->type == WK_TYPE_BYTES)
        return read_texts(plan, entry, step);
    step->constant.cells = step->table.ptr;
    step->constant.count = step->table.len / sizeof(wk_nvt_number);
    return !are_offsets || wk_nvt_are_offsets(&step->constant) ? NULL : malformed("list");
}

static const wk_nvt_operation *find_operation(const char *name)
{
    for (size_t i = 0; i < WK_COUNT_OF(operation_tables); i++)
        for (const wk_nvt_operation *row = operation_tables[i]; row->name; row++)
            if (strcmp(row->name, name) == 0)
                return row;
    return NULL;
}

/* A reference to a step that has been read. */
static wk_error *refer(const wk_nvt_plan *plan, const json_t *number, uint32_t *out)
{
    if (!json_is_integer(number) || (uint64_t)json_integer_value(number) >= plan->step_count)
        return malformed("reference");
    *out = (uint32_t)json_integer_value(number);
    return NULL;
}

static wk_error *read_arguments(const wk_nvt_plan *plan, const json_t *given, wk_nvt_step *step)
{
    const wk_nvt_operation *operation = step->operation;
    wk_nvt_kind shared = 0;
    for (size_t i = 0; operation->takes[i]; i++) {
        WK_TRY(refer(plan, json_array_get(given, i), &step->arguments[i]));
        wk_nvt_kind kind = plan->steps[step->arguments[i]].constant.kind;
        char wanted = operation->takes[i];
        if (wanted == '*' && !shared && kind != WK_NVT_OFFSETS)
            shared = kind;
        if (wanted != '.' && kind != (wanted == '*' ? shared : (wk_nvt_kind)wanted))
            return malformed("argument");
    }
    if (operation->gives == '?')
        step->constant.kind = wk_nvt_kind_of(step->type);
    else
        step->constant.kind = operation->gives == '*' ? shared : (wk_nvt_kind)operation->gives;
    return NULL;
}

static wk_error *read_step(wk_nvt_plan *plan, const json_t *entry, wk_nvt_step *step)
{
    step->type = wk_type_from_name(wk_str_of(wk_json_text(entry, "type")));
    step->x.whole = wk_json_number(entry, "x");
    step->y.whole = wk_json_number(entry, "y");
    step->z.whole = wk_json_number(entry, "z");
    step->names[0] = wk_json_text(entry, "name");
    step->names[1] = wk_json_text(entry, "other");
    WK_TRY(locate(plan, json_object_get(entry, "table"), &step->table));
    if (!wk_nvt_has_type(step->type))
        return malformed("type");
    const char *name = wk_json_text(entry, "do");
    if (strcmp(name, "constant") == 0)
        return read_constant(plan, entry, step);
    step->operation = find_operation(name);
    if (!step->operation)
        return malformed("step");
    return read_arguments(plan, json_object_get(entry, "of"), step);
}

static wk_error *read_output(wk_nvt_plan *plan, const json_t *entry, wk_nvt_output *output)
{
    const json_t *given = json_object_get(entry, "of");
    uint64_t layout = (uint64_t)wk_json_number(entry, "layout");
    output->name = wk_json_text(entry, "name");
    output->type = wk_type_from_name(wk_str_of(wk_json_text(entry, "type")));
    output->step_count = json_array_size(given);
    output->steps = wk_arena_array(&plan->arena, output->step_count, sizeof *output->steps);
    if (!output->steps)
        return wk_error_no_memory();
    if (!wk_nvt_has_type(output->type) || layout > WK_NVT_PACKED ||
        (output->type == WK_TYPE_BYTES && output->step_count != 1))
        return malformed("output");
    output->layout = (wk_nvt_layout)layout;
    for (size_t i = 0; i < output->step_count; i++) {
        WK_TRY(refer(plan, json_array_get(given, i), &output->steps[i]));
        wk_nvt_kind kind = plan->steps[output->steps[i]].constant.kind;
        if ((kind == WK_NVT_OFFSETS ? WK_NVT_INT : kind) != wk_nvt_kind_of(output->type))
            return malformed("output");
    }
    return NULL;
}

wk_error *wk_nvt_plan_read(wk_nvt_plan *plan, int file, wk_digest key)
{
    header head = {0};
    WK_TRY(read_bytes(plan, file, key, &head));
    plan->program =
        json_loadb(plan->bytes.ptr + head.program_at, head.size - head.program_at, 0, NULL);
    const json_t *steps = json_object_get(plan->program, "steps");
    const json_t *outputs = json_object_get(plan->program, "outputs");
    plan->origin = wk_json_text(plan->program, "origin");
    plan->notes = json_object_get(plan->program, "notes");
    plan->is_self_contained = json_is_true(json_object_get(plan->program, "self_contained"));
    plan->steps = wk_arena_array(&plan->arena, json_array_size(steps), sizeof *plan->steps);
    plan->outputs = wk_arena_array(&plan->arena, json_array_size(outputs), sizeof *plan->outputs);
    if (!plan->steps || !plan->outputs)
        return wk_error_no_memory();
    for (size_t i = 0; i < json_array_size(steps); plan->step_count = ++i)
        WK_TRY(read_step(plan, json_array_get(steps, i), &plan->steps[i]));
    for (size_t i = 0; i < json_array_size(outputs); plan->output_count = ++i)
        WK_TRY(read_output(plan, json_array_get(outputs, i), &plan->outputs[i]));
    return plan->step_count ? NULL : malformed("program");
}

void wk_nvt_plan_fini(wk_nvt_plan *plan)
{
    wk_arena_fini(&plan->arena);
    json_decref(plan->program);
    wk_buf_fini(&plan->bytes);
    *plan = (wk_nvt_plan){0};
}
