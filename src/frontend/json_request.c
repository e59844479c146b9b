/* json_request.c: the members of an inference request; see json_request.h.
 *
 * Each kind of object is a table of members. A member is read where it stands if those that it
 * needs have come before it; otherwise it is passed over, and read when the object has ended.
 * Unknown members are ignored, and of two with one name the first counts. */
#include "frontend/json_request.h"

#include "base/buf.h"
#include "net/limits.h"

#include <inttypes.h>

#define MAX_MEMBERS 5
#define BIT(index) (1U << (index))
#define KEY(literal) .key = {literal, sizeof(literal) - 1}, .opening = "\"" literal "\":"

/* Compiled for each table, so that keys are compared as words. */
#define FOR_EACH_TABLE static inline __attribute__((always_inline))

typedef struct {
    wk_json json;
    const wk_json_memory *memory;
    wk_json_request *request;
    wk_json_tensor *tensor; /* the one being read, or NULL */
    const char *role;       /* its role: "input" or "output" */
    size_t position;        /* its place in its list */
} reader;

typedef struct {
    wk_str key;
    const char *opening; /* the key as encoders write it, with its quotes and colon */
    bool (*read)(reader *r);
    unsigned needs; /* bits of members that precede it in the table */
    bool required;
} member;

/* ---- Errors ---- */

/* Says whose member is meant, such as " of input 'x'". The caller frees it. */
static const char *owner_text(const reader *r, wk_buf *text)
{
    if (r->tensor && r->tensor->name.ptr)
        wk_buf_addf(text, " of %s '%.*s'", r->role, WK_STR_ARG(r->tensor->name));
    else if (r->tensor)
        wk_buf_addf(text, " of %ss[%zu]", r->role, r->position);
    return wk_buf_text(text);
}

WK_COLD static bool wrong_value(reader *r, const char *key, const char *expected)
{
    wk_buf owner = {0};
    wk_json_fail_value(&r->json, expected, "Unable to parse '%s'%s", key, owner_text(r, &owner));
    wk_buf_fini(&owner);
    return false;
}

WK_COLD static bool missing(reader *r, wk_str key)
{
    wk_buf owner = {0};
    wk_json_fail(&r->json, wk_errorf(WK_INVALID_ARG, "Unable to parse '%s'%s: it is missing",
                                     key.ptr, owner_text(r, &owner)));
    wk_buf_fini(&owner);
    return false;
}

WK_COLD static bool too_many(reader *r, size_t limit, const char *what)
{
    return wk_json_fail(
        &r->json, wk_errorf(WK_INVALID_ARG, "a request may have at most %zu %s", limit, what));
}

static void *allocate(reader *r, size_t size)
{
    void *object = wk_arena_alloc(r->memory->arena, size);
    if (!object)
        wk_json_fail(&r->json, wk_error_no_memory());
    return object;
}

/* ---- Objects ---- */

/* Values are postponed unchecked. A mistake in the syntax of one can cause any error after it, so
 * the first such mistake is the one to report. */
WK_COLD static bool blame_postponed(wk_json *json, const char *const *postponed, size_t count)
{
    const char *blamed = json->end;
    for (size_t i = 0; i < count; i++) {
        wk_json again = {.start = json->start, .at = postponed[i], .end = json->end};
        if (!postponed[i] || postponed[i] > blamed || wk_json_skip(&again))
            continue;
        blamed = postponed[i];
        wk_error_free(json->error);
        json->error = again.error;
    }
    return false;
}

static bool read_postponed(reader *r, const member *members, size_t count, unsigned done,
                           const char *const *postponed)
{
    const char *object_end = r->json.at;
    for (size_t i = 0; i < count && !r->json.error; i++) {
        if (postponed[i]) {
            r->json.at = postponed[i];
            members[i].read(r);
        } else if (members[i].required && !(done & BIT(i))) {
            missing(r, members[i].key);
        }
    }
    if (r->json.error)
        return blame_postponed(&r->json, postponed, count);
    r->json.at = object_end;
    return true;
}

/* Takes any key, and returns its place in the table, or count. */
static size_t take_any_key(wk_json *json, const member *members, size_t count)
{
    wk_str key;
    size_t i = wk_json_key(json, &key) ? 0 : count;
    while (i < count && !wk_str_eq(members[i].key, key))
        i++;
    return i;
}

FOR_EACH_TABLE size_t take_key(wk_json *json, const member *members, size_t count)
{
    wk_json_peek(json);
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        size_t length = members[i].key.len + strlen("\"\":");
        if ((size_t)(json->end - json->at) >= length &&
            memcmp(json->at, members[i].opening, length) == 0) {
            json->at += length;
            return i;
        }
    }
    return take_any_key(json, members, count);
}

/* The opening brace has been taken. */
FOR_EACH_TABLE bool read_members(reader *r, const member *members, size_t count)
{
    wk_json *json = &r->json;
    const char *postponed[MAX_MEMBERS] = {0};
    unsigned seen = 0;
    unsigned done = 0;
    for (size_t index = 0; wk_json_next(json, index, '}'); index++) {
        size_t i = take_key(json, members, count);
        if (i == count || (seen & BIT(i))) {
            wk_json_skip(json);
            continue;
        }
        seen |= BIT(i);
        if (members[i].needs & ~done) {
            postponed[i] = json->at;
            wk_json_postpone(json);
        } else {
            members[i].read(r);
            done |= BIT(i);
        }
    }
    unsigned wanted = seen;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        wanted |= members[i].required ? BIT(i) : 0;
    return wanted == done ? !json->error : read_postponed(r, members, count, done, postponed);
}

/* ---- The parameters of a tensor ---- */

static bool read_region(reader *r)
{
    return wk_json_string(&r->json, &r->tensor->region) ||
           wrong_value(r, "shared_memory_region", "a string");
}

static bool read_shared_offset(reader *r)
{
    return wk_json_unsigned(&r->json, UINT64_MAX, &r->tensor->region_offset) ||
           wrong_value(r, "shared_memory_offset", "a number of bytes");
}

static bool read_shared_size(reader *r)
{
    r->tensor->has_region_size = true;
    return wk_json_unsigned(&r->json, UINT64_MAX, &r->tensor->region_size) ||
           wrong_value(r, "shared_memory_byte_size", "a number of bytes");
}

static bool check_shared(reader *r)
{
    const wk_json_tensor *tensor = r->tensor;
    if (!tensor->region.ptr)
        return true;
    if (tensor->options.classes || tensor->options.binary)
        return wk_json_fail(
            &r->json, wk_errorf(WK_INVALID_ARG,
                                "Output can't set both 'shared_memory_region' and '%s': ask for "
                                "'%.*s' with only one of them",
                                tensor->options.classes ? "classification" : "binary_data",
                                WK_STR_ARG(tensor->name)));
    return tensor->has_region_size || missing(r, WK_STR("shared_memory_byte_size"));
}

static bool read_binary_size(reader *r)
{
    uint64_t size;
    if (!wk_json_unsigned(&r->json, SIZE_MAX, &size))
        return wrong_value(r, "binary_data_size", "a number of bytes");
    r->tensor->is_binary = true;
    r->tensor->data.len = size;
    return true;
}

static bool read_binary_flag(reader *r)
{
    return wk_json_bool(&r->json, &r->tensor->options.binary) ||
           wrong_value(r, "binary_data", "true or false");
}

static bool read_classes(reader *r)
{
    return wk_json_unsigned(&r->json, UINT64_MAX, &r->tensor->options.classes) ||
           wrong_value(r, "classification", "a number of classes");
}

/* Encoders in several languages write an absent map or list as null. */
static bool open_optional(reader *r, const char *key, char opener)
{
    if (wk_json_take(&r->json, opener))
        return true;
    if (wk_json_peek(&r->json) == 'n')
        wk_json_skip(&r->json);
    else
        wrong_value(r, key, opener == '{' ? "an object" : "an array");
    return false;
}

static bool read_input_parameters(reader *r)
{
    static const member members[] = {
        {KEY("binary_data_size"), .read = read_binary_size},
        {KEY("shared_memory_region"), .read = read_region},
        {KEY("shared_memory_offset"), .read = read_shared_offset},
        {KEY("shared_memory_byte_size"), .read = read_shared_size},
    };
    return open_optional(r, "parameters", '{') && read_members(r, members, WK_COUNT_OF(members));
}

static bool read_output_parameters(reader *r)
{
    static const member members[] = {
        {KEY("binary_data"), .read = read_binary_flag},
        {KEY("classification"), .read = read_classes},
        {KEY("shared_memory_region"), .read = read_region},
        {KEY("shared_memory_offset"), .read = read_shared_offset},
        {KEY("shared_memory_byte_size"), .read = read_shared_size},
    };
    return open_optional(r, "parameters", '{') && read_members(r, members, WK_COUNT_OF(members));
}

/* ---- Tensors ---- */

static bool read_name(reader *r)
{
    return wk_json_string(&r->json, &r->tensor->name) || wrong_value(r, "name", "a string");
}

static bool read_datatype(reader *r)
{
    wk_str name;
    if (!wk_json_string(&r->json, &name))
        return wrong_value(r, "datatype", "a string");
    r->tensor->type = wk_type_from_name(name);
    if (r->tensor->type != WK_TYPE_INVALID)
        return true;
    wk_error *err =
        wk_errorf(WK_INVALID_ARG, "invalid datatype for input %.*s: found '%.*s', expected one of ",
                  WK_STR_ARG(r->tensor->name), WK_STR_ARG(name));
    for (wk_type type = WK_TYPE_BOOL; type < WK_TYPE_COUNT; type++)
        err = wk_error_append(err, "%s%s", type == WK_TYPE_BOOL ? "" : ", ", wk_type_name(type));
    return wk_json_fail(&r->json, err);
}

static bool read_shape(reader *r)
{
    wk_json *json = &r->json;
    wk_json_tensor *input = r->tensor;
    if (!wk_json_take(json, '['))
        return wrong_value(r, "shape", "an array");
    int64_t dims[WK_MOST_DIMENSIONS];
    size_t rank = 0;
    for (uint64_t dim; wk_json_next(json, rank, ']'); rank++) {
        if (rank == wk_limits.dimensions)
            return wk_json_fail(json, wk_errorf(WK_INVALID_ARG,
                                                "invalid shape for input '%.*s': at most %zu "
                                                "dimensions are allowed",
                                                WK_STR_ARG(input->name), wk_limits.dimensions));
        if (!wk_json_unsigned(json, INT64_MAX, &dim))
            return wrong_value(r, "shape", "a dimension from 0 to 9223372036854775807");
        dims[rank] = (int64_t)dim;
    }
    int64_t *shape = allocate(r, rank * sizeof *shape);
    if (!shape)
        return false;
    input->shape = memcpy(shape, dims, rank * sizeof *shape);
    input->rank = rank;
    if (wk_shape_elements(shape, rank, &input->count))
        return true;
    return wk_json_fail(json, wk_errorf(WK_INVALID_ARG,
                                        "invalid shape for input '%.*s': shape %s causes total "
                                        "element count to exceed maximum size of %" PRId64,
                                        WK_STR_ARG(input->name), wk_shape_text(shape, rank).text,
                                        INT64_MAX));
}

WK_COLD static bool wrong_sources(reader *r, bool has_data)
{
    const wk_json_tensor *input = r->tensor;
    bool any = has_data || input->is_binary || input->region.ptr;
    return wk_json_fail(
        &r->json,
        wk_errorf(WK_INVALID_ARG,
                  "Input must set only one of the following fields: 'data', 'binary_data_size' in "
                  "'parameters', 'shared_memory_region' in 'parameters'. But %s%s%s%s for input "
                  "'%.*s'",
                  any ? "set" : "no field is set", has_data ? " 'data'" : "",
                  input->is_binary ? " 'binary_data_size'" : "",
                  input->region.ptr ? " 'shared_memory_region'" : "", WK_STR_ARG(input->name)));
}

static bool read_data(reader *r)
{
    if (r->tensor->is_binary || r->tensor->region.ptr)
        return wrong_sources(r, true);
    return wk_json_read_data(&r->json, r->memory, r->tensor);
}

static bool read_input(reader *r)
{
    enum {
        NAME,
        DATATYPE,
        SHAPE,
        PARAMETERS,
        DATA,
    };
    static const member members[] = {
        [NAME] = {KEY("name"), .read = read_name, .required = true},
        [DATATYPE] = {KEY("datatype"), .read = read_datatype, .needs = BIT(NAME), .required = true},
        [SHAPE] = {KEY("shape"), .read = read_shape, .needs = BIT(NAME), .required = true},
        [PARAMETERS] = {KEY("parameters"), .read = read_input_parameters, .needs = BIT(NAME)},
        [DATA] = {KEY("data"), .read = read_data, .needs = BIT(DATATYPE) | BIT(SHAPE)},
    };
    if (!read_members(r, members, WK_COUNT_OF(members)))
        return false;
    bool has_data = r->tensor->data.ptr != NULL;
    if (has_data + r->tensor->is_binary + (r->tensor->region.ptr != NULL) != 1)
        return wrong_sources(r, has_data);
    return check_shared(r);
}

static bool read_output(reader *r)
{
    static const member members[] = {
        {KEY("name"), .read = read_name, .required = true},
        {KEY("parameters"), .read = read_output_parameters, .needs = BIT(0)},
    };
    return read_members(r, members, WK_COUNT_OF(members)) && check_shared(r);
}

/* The opening bracket has been taken. */
static bool read_tensors(reader *r, const char *key, bool (*read)(reader *r), wk_json_tensor **list)
{
    for (r->position = 0; wk_json_next(&r->json, r->position, ']'); r->position++) {
        if (r->position == wk_limits.tensors)
            return too_many(r, wk_limits.tensors, key);
        if (!wk_json_take(&r->json, '{'))
            return wrong_value(r, key, "an object for each tensor");
        wk_json_tensor *tensor = allocate(r, sizeof *tensor);
        if (!tensor)
            return false;
        *tensor = (wk_json_tensor){0};
        *list = r->tensor = tensor;
        list = &tensor->next;
        read(r);
        r->tensor = NULL;
    }
    return !r->json.error;
}

/* ---- The request ---- */

static bool read_inputs(reader *r)
{
    r->role = "input";
    if (!wk_json_take(&r->json, '['))
        return wrong_value(r, "inputs", "an array");
    return read_tensors(r, "inputs", read_input, &r->request->inputs);
}

static bool read_outputs(reader *r)
{
    r->role = "output";
    return open_optional(r, "outputs", '[') &&
           read_tensors(r, "outputs", read_output, &r->request->outputs);
}

static bool read_id(reader *r)
{
    if (wk_json_peek(&r->json) == 'n')
        return wk_json_skip(&r->json);
    return wk_json_string(&r->json, &r->request->id) || wrong_value(r, "id", "a string");
}

static bool number_to_parameter(const wk_number *number, wk_parameter *out)
{
    if (number->kind != WK_NUMBER_INTEGER) {
        out->type = WK_PARAMETER_DOUBLE;
        return wk_number_to_fp64(number, &out->as_uint); /* the bits of as_double */
    }
    out->type = WK_PARAMETER_INT;
    if (wk_number_to_signed(number, INT64_MAX, &out->as_int))
        return true;
    out->type = WK_PARAMETER_UINT;
    return wk_number_to_unsigned(number, UINT64_MAX, &out->as_uint);
}

bool wk_json_read_parameter(wk_json *json, wk_parameter *out)
{
    out->type = WK_PARAMETER_STRING;
    if (wk_json_string(json, &out->as_string))
        return true;
    out->type = WK_PARAMETER_BOOL;
    if (wk_json_bool(json, &out->as_bool))
        return true;
    wk_number number;
    if (!wk_json_number(json, &number))
        return wk_json_fail_value(json, "a number, a boolean or a string",
                                  "parameter '%.*s' has invalid type. It should be either 'int', "
                                  "'bool', or 'string'",
                                  WK_STR_ARG(out->name));
    if (number_to_parameter(&number, out))
        return true;
    json->at = number.text.ptr;
    return wk_json_fail_value(json, "a number that fits in 64 bits", "Unable to parse '%.*s'",
                              WK_STR_ARG(out->name));
}

static bool read_parameters(reader *r)
{
    wk_json *json = &r->json;
    if (!open_optional(r, "parameters", '{'))
        return false;
    wk_json_parameter **list = &r->request->parameters;
    wk_str key;
    for (size_t index = 0; wk_json_next(json, index, '}') && wk_json_key(json, &key); index++) {
        if (index == wk_limits.parameters)
            return too_many(r, wk_limits.parameters, "parameters");
        if (wk_str_eq(key, WK_STR("binary_data_output"))) {
            if (!wk_json_bool(json, &r->request->binary_output))
                return wrong_value(r, "binary_data_output", "true or false");
            continue;
        }
        wk_json_parameter *item = allocate(r, sizeof *item);
        if (!item)
            return false;
        *item = (wk_json_parameter){.parameter.name = key};
        *list = item;
        list = &item->next;
        wk_json_read_parameter(json, &item->parameter);
    }
    return !json->error;
}

wk_error *wk_json_read_request(wk_str text, const wk_json_memory *memory, wk_json_request *out)
{
    static const member members[] = {
        {KEY("inputs"), .read = read_inputs, .required = true},
        {KEY("outputs"), .read = read_outputs},
        {KEY("id"), .read = read_id},
        {KEY("parameters"), .read = read_parameters},
    };
    *out = (wk_json_request){0};
    reader r = {.json = wk_json_start(text, memory->arena), .memory = memory, .request = out};
    if (wk_json_take(&r.json, '{'))
        read_members(&r, members, WK_COUNT_OF(members));
    else
        wrong_value(&r, "inputs", "an object that holds it");
    return wk_json_finish(&r.json);
}
