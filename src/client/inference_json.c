/* inference_json.c: see inference_json.h. */
#include "client/inference_json.h"

#include "client/dialect.h"
#include "frontend/number_print.h"

#include <inttypes.h>
#include <jansson.h>

static void add_span(wk_buf *out, const wk_client_span *span)
{
    wk_buf_add_text(out, "\"shared_memory_region\":");
    wk_buf_add_json_string(out, wk_str_of(span->region));
    wk_buf_addf(out, ",\"shared_memory_offset\":%" PRIu64 ",\"shared_memory_byte_size\":%" PRIu64,
                span->offset, span->size);
}

static void add_input(wk_buf *out, const wk_client_tensor *input, const wk_client_span *span)
{
    wk_buf_add_text(out, "{\"name\":");
    wk_buf_add_json_string(out, wk_str_of(input->name));
    wk_buf_addf(out, ",\"datatype\":\"%s\",\"shape\":[", wk_type_name(input->type));
    for (size_t i = 0; i < input->rank; i++) {
        wk_buf_add_text(out, i ? "," : "");
        wk_buf_add_i64(out, input->dims[i]);
    }
    wk_buf_add_text(out, "],\"parameters\":{");
    if (span) {
        add_span(out, span);
    } else {
        wk_buf_add_text(out, "\"binary_data_size\":");
        wk_buf_add_u64(out, input->data.len);
    }
    wk_buf_add_text(out, "}}");
}

static void add_wanted(wk_buf *out, const wk_client_output *wanted, const wk_client_span *span)
{
    wk_buf_add_text(out, "{\"name\":");
    wk_buf_add_json_string(out, wk_str_of(wanted->name));
    wk_buf_add_text(out, ",\"parameters\":{");
    if (span)
        add_span(out, span);
    else
        wk_buf_add_text(out, "\"binary_data\":true");
    if (wanted->classes)
        wk_buf_addf(out, ",\"classification\":%" PRIu32, wanted->classes);
    wk_buf_add_text(out, "}}");
}

static void add_parameter(wk_buf *out, const wk_parameter *parameter)
{
    char text[WK_PRINT_ROOM];
    wk_buf_add_json_string(out, parameter->name);
    wk_buf_add_char(out, ':');
    if (parameter->type == WK_PARAMETER_BOOL)
        wk_buf_add_text(out, parameter->as_bool ? "true" : "false");
    else if (parameter->type == WK_PARAMETER_INT)
        wk_buf_add_i64(out, parameter->as_int);
    else if (parameter->type == WK_PARAMETER_UINT)
        wk_buf_add_u64(out, parameter->as_uint);
    else if (parameter->type == WK_PARAMETER_DOUBLE)
        wk_buf_add(out, text, (size_t)(wk_put_real(text, parameter->as_double) - text));
    else
        wk_buf_add_json_string(out, parameter->as_string);
}

static void add_parameters(wk_buf *out, const wk_inference *inference)
{
    bool wants_all = inference->wanted_count == 0;
    if (!wants_all && inference->parameter_count == 0)
        return;
    wk_buf_addf(out, ",\"parameters\":{%s", wants_all ? "\"binary_data_output\":true" : "");
    for (size_t i = 0; i < inference->parameter_count; i++) {
        wk_buf_add_text(out, i || wants_all ? "," : "");
        add_parameter(out, &inference->parameters[i]);
    }
    wk_buf_add_char(out, '}');
}

void wk_client_json_write(wk_buf *out, const wk_inference *inference)
{
    wk_buf_add_char(out, '{');
    if (wk_has_text(inference->id)) {
        wk_buf_add_text(out, "\"id\":");
        wk_buf_add_json_string(out, wk_str_of(inference->id));
        wk_buf_add_char(out, ',');
    }
    wk_buf_add_text(out, "\"inputs\":[");
    for (size_t i = 0; i < inference->input_count; i++) {
        wk_buf_add_text(out, i ? "," : "");
        add_input(out, &inference->inputs[i], wk_span_at(inference->input_spans, i));
    }
    for (size_t i = 0; i < inference->wanted_count; i++) {
        wk_buf_add_text(out, i ? "," : "],\"outputs\":[");
        add_wanted(out, &inference->wanted[i], wk_span_at(inference->wanted_spans, i));
    }
    wk_buf_add_char(out, ']');
    add_parameters(out, inference);
    wk_buf_add_char(out, '}');
}

static wk_error *read_output(const json_t *item, wk_str *binary, wk_arena *arena,
                             wk_client_tensor *out)
{
    const char *name = json_string_value(json_object_get(item, "name"));
    const char *type = json_string_value(json_object_get(item, "datatype"));
    const json_t *shape = json_object_get(item, "shape");
    if (!name || !type || !json_is_array(shape))
        return wk_bad_reply("an output lacks its name, datatype or shape");
    if (json_array_size(json_object_get(item, "data")))
        return wk_bad_reply("an output came as JSON, though binary data was asked for");
    json_int_t size = json_integer_value(
        json_object_get(json_object_get(item, "parameters"), "binary_data_size"));
    if (size < 0 || (uint64_t)size > binary->len)
        return wk_bad_reply("an output's binary_data_size goes beyond the body");

    out->rank = json_array_size(shape);
    int64_t *dims = wk_arena_array(arena, out->rank, sizeof *dims);
    out->name = wk_arena_text(arena, wk_str_of(name));
    if (!dims || !out->name)
        return wk_error_no_memory();
    for (size_t i = 0; i < out->rank; i++) {
        const json_t *dim = json_array_get(shape, i);
        dims[i] = json_is_integer(dim) ? json_integer_value(dim) : -1;
    }
    out->dims = dims;
    out->type = wk_type_from_name(wk_str_of(type));
    out->data = (wk_str){binary->ptr, (size_t)size};
    *binary = (wk_str){binary->ptr + size, binary->len - (size_t)size};
    return NULL;
}

static wk_error *read_outputs(wk_inference *inference, const json_t *items, wk_str binary)
{
    inference->output_count = json_array_size(items);
    inference->outputs =
        wk_arena_array(&inference->arena, inference->output_count, sizeof *inference->outputs);
    if (!inference->outputs)
        return wk_error_no_memory();
    for (size_t i = 0; i < inference->output_count; i++)
        WK_TRY(read_output(json_array_get(items, i), &binary, &inference->arena,
                           &inference->outputs[i]));
    return binary.len ? wk_bad_reply("bytes follow the last output") : NULL;
}

/* Empty for what is no string. Its ptr is NULL without memory. */
static wk_str copy_string(const json_t *value, wk_arena *arena)
{
    wk_str text = json_is_string(value) ? wk_str_of(json_string_value(value)) : WK_STR("");
    return (wk_str){wk_arena_text(arena, text), text.len};
}

static wk_error *read_parameter(const char *name, const json_t *value, wk_arena *arena,
                                wk_parameter *out)
{
    if (json_is_boolean(value))
        *out = (wk_parameter){.type = WK_PARAMETER_BOOL, .as_bool = json_is_true(value)};
    else if (json_is_integer(value))
        *out = (wk_parameter){.type = WK_PARAMETER_INT, .as_int = json_integer_value(value)};
    else if (json_is_real(value))
        *out = (wk_parameter){.type = WK_PARAMETER_DOUBLE, .as_double = json_real_value(value)};
    else if (json_is_string(value))
        *out = (wk_parameter){.type = WK_PARAMETER_STRING, .as_string = copy_string(value, arena)};
    else
        return wk_bad_reply("a parameter is not a number, a boolean or a string");
    out->name = (wk_str){wk_arena_text(arena, wk_str_of(name)), strlen(name)};
    bool is_whole = out->name.ptr && (out->type != WK_PARAMETER_STRING || out->as_string.ptr);
    return is_whole ? NULL : wk_error_no_memory();
}

static wk_error *read_envelope(wk_inference *inference, json_t *root)
{
    wk_arena *arena = &inference->arena;
    json_t *parameters = json_object_get(root, "parameters");
    inference->reply.id = copy_string(json_object_get(root, "id"), arena);
    inference->reply.model_version = copy_string(json_object_get(root, "model_version"), arena);
    wk_parameter *items = wk_arena_array(arena, json_object_size(parameters), sizeof *items);
    if (!items || !inference->reply.id.ptr || !inference->reply.model_version.ptr)
        return wk_error_no_memory();
    inference->reply.parameters = items;
    for (void *at = json_object_iter(parameters); at; at = json_object_iter_next(parameters, at))
        WK_TRY(read_parameter(json_object_iter_key(at), json_object_iter_value(at), arena,
                              &items[inference->reply.parameter_count++]));
    return NULL;
}

wk_error *wk_client_json_read(wk_inference *inference, wk_str header, wk_str binary)
{
    json_error_t problem;
    json_t *root = json_loadb(header.ptr, header.len, 0, &problem);
    if (!root)
        return wk_bad_reply(problem.text);
    wk_error *err = read_outputs(inference, json_object_get(root, "outputs"), binary);
    if (!err)
        err = read_envelope(inference, root);
    json_decref(root);
    return err;
}
