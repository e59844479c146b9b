/* infer_draft.c: a request, gathered from files and flags. JSON is read as the server reads it. */
#include "base/file.h"
#include "cli/infer.h"
#include "client/npy.h"
#include "frontend/json_request.h"

#include <unistd.h>

#define MAX_FILE_BYTES ((size_t)INT32_MAX) /* what gRPC can carry */

wk_error *wk_draft_set_input(wk_draft *draft, const wk_client_tensor *input)
{
    uint32_t at = 0;
    while (at < draft->input_count && strcmp(draft->inputs[at].name, input->name) != 0)
        at++;
    draft->inputs =
        wk_arena_make_room(draft->arena, draft->inputs, sizeof *input, at, &draft->input_capacity);
    if (!draft->inputs)
        return wk_error_no_memory();
    draft->inputs[at] = *input;
    draft->input_count += at == draft->input_count;
    return NULL;
}

wk_error *wk_draft_set_output(wk_draft *draft, wk_client_output output)
{
    uint32_t at = 0;
    while (at < draft->output_count && strcmp(draft->outputs[at].name, output.name) != 0)
        at++;
    draft->outputs = wk_arena_make_room(draft->arena, draft->outputs, sizeof output, at,
                                        &draft->output_capacity);
    if (!draft->outputs)
        return wk_error_no_memory();
    draft->outputs[at] = output;
    draft->output_count += at == draft->output_count;
    return NULL;
}

static wk_error *set_parameter(wk_draft *draft, const wk_parameter *parameter)
{
    uint32_t at = 0;
    while (at < draft->parameter_count && !wk_str_eq(draft->parameters[at].name, parameter->name))
        at++;
    draft->parameters = wk_arena_make_room(draft->arena, draft->parameters, sizeof *parameter, at,
                                           &draft->parameter_capacity);
    if (!draft->parameters)
        return wk_error_no_memory();
    draft->parameters[at] = *parameter;
    draft->parameter_count += at == draft->parameter_count;
    return NULL;
}

static wk_error *read_file(wk_draft *draft, const char *path, wk_str *out)
{
    wk_buf file = {0};
    wk_error *err = strcmp(path, "-") == 0
                        ? wk_file_read_open(STDIN_FILENO, "-", MAX_FILE_BYTES, &file)
                        : wk_file_read(path, MAX_FILE_BYTES, &file);
    if (!err) {
        *out = (wk_str){wk_arena_copy(draft->arena, file.ptr, file.len), file.len};
        err = out->ptr ? NULL : wk_error_no_memory();
    }
    wk_buf_fini(&file);
    return err;
}

wk_error *wk_draft_read_npy(wk_draft *draft, const char *path, wk_client_tensor *out)
{
    wk_str file;
    WK_TRY(read_file(draft, path, &file));
    return wk_error_wrap(wk_npy_read(file, draft->arena, out), "cannot send '%s'", path);
}

/* ---- JSON ---- */

static wk_error *allocate(void *arena, size_t size, char **out)
{
    *out = wk_arena_alloc(arena, size);
    return *out ? NULL : wk_error_no_memory();
}

static wk_error *parse(wk_draft *draft, wk_str text, wk_json_request *out)
{
    wk_json_memory memory = {.arena = draft->arena,
                             .alloc = allocate,
                             .context = draft->arena,
                             .max_tensor_size = SIZE_MAX};
    return wk_json_read_request(text, &memory, out);
}

static bool is_json_scalar(wk_str text, wk_arena *arena)
{
    wk_json json = wk_json_start(text, arena);
    bool is_scalar = !strchr("[{n", wk_json_peek(&json)) && wk_json_skip(&json);
    wk_error *err = wk_json_finish(&json);
    is_scalar = is_scalar && !err;
    wk_error_free(err);
    return is_scalar;
}

wk_error *wk_draft_set_parameter(wk_draft *draft, wk_str name, const char *value)
{
    wk_parameter parameter = {name, WK_PARAMETER_STRING, .as_string = wk_str_of(value)};
    if (!wk_utf8_valid(name) || !wk_utf8_valid(parameter.as_string))
        return wk_errorf(WK_INVALID_ARG, "parameter '%.*s' is not UTF-8 text", WK_STR_ARG(name));
    if (wk_str_eq(name, WK_STR("binary_data_output")))
        return wk_errorf(WK_INVALID_ARG, "leave out the parameter binary_data_output: outputs "
                                         "always travel as binary data");
    if (is_json_scalar(parameter.as_string, draft->arena)) {
        const char *text =
            wk_arena_textf(draft->arena, "{\"inputs\":[],\"parameters\":{\"value\":%s}}", value);
        wk_json_request request;
        WK_TRY(text ? parse(draft, wk_str_of(text), &request) : wk_error_no_memory());
        parameter = request.parameters->parameter;
        parameter.name = name;
    }
    return set_parameter(draft, &parameter);
}

static wk_error *copy_name(wk_draft *draft, wk_str name, const char **out)
{
    if (name.len && memchr(name.ptr, '\0', name.len))
        return wk_errorf(WK_INVALID_ARG,
                         "'%.*s' is followed by a NUL, which no name or id may hold",
                         WK_STR_ARG(name));
    *out = wk_arena_text(draft->arena, name);
    return *out ? NULL : wk_error_no_memory();
}

static wk_error *refuse_elsewhere(const wk_json_tensor *tensor)
{
    if (tensor->is_binary)
        return wk_errorf(WK_UNSUPPORTED,
                         "input '%.*s' has binary_data_size: give its values in \"data\", or leave "
                         "it out and add NAME=FILE.npy",
                         WK_STR_ARG(tensor->name));
    if (tensor->region.ptr)
        return wk_errorf(WK_UNSUPPORTED,
                         "'%.*s' names shared memory, which whelk infer does not use",
                         WK_STR_ARG(tensor->name));
    return NULL;
}

static wk_error *add_input(wk_draft *draft, const wk_json_tensor *from)
{
    wk_client_tensor input = {.name = "",
                              .type = from->type,
                              .dims = from->shape,
                              .rank = from->rank,
                              .data = from->data};
    WK_TRY(refuse_elsewhere(from));
    WK_TRY(copy_name(draft, from->name, &input.name));
    uint32_t before = draft->input_count;
    WK_TRY(wk_draft_set_input(draft, &input));
    return draft->input_count > before
               ? NULL
               : wk_errorf(WK_INVALID_ARG, "input '%s' is given twice", input.name);
}

static wk_error *add_output(wk_draft *draft, const wk_json_tensor *from)
{
    wk_client_output output = {.name = "",
                               .classes = (uint32_t)WK_MIN(from->options.classes, UINT32_MAX)};
    WK_TRY(refuse_elsewhere(from));
    WK_TRY(copy_name(draft, from->name, &output.name));
    return wk_draft_set_output(draft, output);
}

static wk_error *add_request(wk_draft *draft, wk_str text)
{
    if (wk_str_starts(text, WK_STR("\x93NUMPY")))
        return wk_errorf(WK_INVALID_ARG, "it is a .npy file, not JSON: give it as NAME=FILE");
    if (wk_str_starts(text, WK_STR("\xff\xd8\xff")) || wk_str_starts(text, WK_STR("\x89PNG")))
        return wk_errorf(WK_INVALID_ARG, "it is an image, not JSON: send it with image_client, or "
                                         "save its tensor as a .npy file");
    wk_json_request request;
    WK_TRY(parse(draft, text, &request));
    if (request.id.len)
        WK_TRY(copy_name(draft, request.id, &draft->id));
    for (const wk_json_parameter *at = request.parameters; at; at = at->next)
        WK_TRY(set_parameter(draft, &at->parameter));
    for (const wk_json_tensor *at = request.inputs; at; at = at->next)
        WK_TRY(add_input(draft, at));
    for (const wk_json_tensor *at = request.outputs; at; at = at->next)
        WK_TRY(add_output(draft, at));
    return NULL;
}

wk_error *wk_draft_read_json(wk_draft *draft, const char *path)
{
    wk_str text;
    WK_TRY(read_file(draft, path, &text));
    wk_error *err = add_request(draft, text);
    if (err && strstr(err->message, "'inputs'"))
        err = wk_error_append(err, "; --sample prints a request to start from");
    return wk_error_wrap(err, "cannot send '%s'", path);
}
