/* infer_answer.c: prints an answer, or saves its outputs. The server chooses their names. */
#include "base/file.h"
#include "cli/infer.h"
#include "client/npy.h"
#include "config/source.h"
#include "frontend/json_response.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_STEM_BYTES 200 /* with a hash and the extension, within any file system's limit */

/* ---- Printing ---- */

static bool is_text(wk_str rest)
{
    for (wk_str element; wk_bytes_next(&rest, &element);)
        if (!wk_utf8_valid(element))
            return false;
    return true;
}

static wk_error *to_output(const wk_client_tensor *tensor, wk_arena *arena, wk_output *out)
{
    *out = (wk_output){
        .name = wk_str_of(tensor->name),
        .type = tensor->type,
        .shape = tensor->dims,
        .rank = tensor->rank,
        .data = {wk_arena_copy(arena, tensor->data.ptr, tensor->data.len), /* to align it */
                 tensor->data.len},
        .binary = tensor->type == WK_TYPE_BYTES && !is_text(tensor->data),
    };
    if (out->binary)
        wk_terminal_note("output '%s' is not UTF-8 text, so its values are left out; --save keeps "
                         "them",
                         tensor->name);
    bool is_whole = out->data.ptr && wk_shape_elements(tensor->dims, tensor->rank, &out->count);
    return is_whole ? NULL : wk_error_no_memory();
}

wk_error *wk_answer_print(wk_inference *inference)
{
    wk_arena *arena = &inference->arena;
    wk_result result = {
        .id = inference->reply.id,
        .model_name = wk_str_of(inference->model.name),
        .parameters = inference->reply.parameters,
        .parameter_count = inference->reply.parameter_count,
        .outputs = wk_arena_array(arena, inference->output_count, sizeof *result.outputs),
        .output_count = inference->output_count,
    };
    if (!result.outputs)
        return wk_error_no_memory();
    if (!wk_str_to_i64(inference->reply.model_version, &result.model_version))
        result.model_version = -1;
    for (size_t i = 0; i < result.output_count; i++)
        WK_TRY(to_output(&inference->outputs[i], arena, &result.outputs[i]));
    char *room = wk_arena_alloc(arena, wk_json_response_room(&result));
    if (!room)
        return wk_error_no_memory();
    wk_str text;
    WK_TRY(wk_json_write_response(&result, room, &text));
    wk_terminal_print_json(stdout, text);
    return NULL;
}

/* ---- Saving ---- */

wk_error *wk_answer_prepare_folder(const char *folder)
{
    char *path = strdup(folder);
    if (!path)
        return wk_error_no_memory();
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777); /* the last one says what is wrong */
        *slash = '/';
    }
    free(path);
    bool exists = mkdir(folder, 0777) == 0 || errno == EEXIST;
    if (exists && !wk_path_is_folder(folder))
        errno = ENOTDIR;
    else if (exists && access(folder, W_OK | X_OK) == 0)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "--save: cannot write to '%s': %s", folder, strerror(errno));
}

/* One plain name in the folder, and another for each output: what could be more than that, or
 * would hide the file or pass for an option, is written as %NN. */
static void add_file_name(wk_str name, wk_buf *out)
{
    size_t start = out->len;
    size_t at = 0;
    for (size_t length; at < name.len && out->len - start < MAX_STEM_BYTES; at += length) {
        uint32_t c = wk_first_code_point((wk_str){name.ptr + at, name.len - at}, &length);
        bool is_plain = wk_is_harmless(c) && c != '/' && c != '\\' && c != '%' &&
                        (at || (c != '.' && c != '-'));
        for (size_t i = at; i < at + length; i++)
            wk_buf_addf(out, is_plain ? "%c" : "%%%02X", (uint8_t)name.ptr[i]);
    }
    if (at < name.len || !name.len)
        wk_buf_addf(out, "%%~%016" PRIx64, wk_str_hash(name));
    wk_buf_add_text(out, ".npy");
}

static wk_error *cannot_write(const char *path)
{
    return wk_errorf(WK_INTERNAL, "cannot write '%s': %s", path, strerror(errno));
}

/* The file appears whole or not at all, and replaces a link rather than follow it. */
static wk_error *write_file(const wk_client_tensor *output, const char *unfinished,
                            const char *path)
{
    FILE *file = fopen(unfinished, "wbxe");
    if (!file)
        return cannot_write(path);
    wk_error *err = wk_error_wrap(wk_npy_write(output, file), "cannot write '%s'", path);
    bool failed = ferror(file);
    if ((fclose(file) != 0 || failed) && !err)
        err = cannot_write(path);
    if (!err && rename(unfinished, path) != 0)
        err = cannot_write(path);
    if (err)
        unlink(unfinished);
    return err;
}

static void announce(const wk_client_tensor *output, wk_str path)
{
    wk_terminal_print(stdout, path);
    printf(": %s %s\n", wk_type_name(output->type), wk_shape_text(output->dims, output->rank).text);
    if (output->type == WK_TYPE_BF16)
        wk_terminal_note("output '%s' is saved as float32, since NumPy has no BF16", output->name);
    if (wk_npy_loses_bytes(output))
        wk_terminal_note("output '%s' has strings that end in NUL bytes, which NumPy takes for "
                         "padding and drops",
                         output->name);
}

static wk_error *save(const wk_client_tensor *output, const char *folder)
{
    wk_buf path = {0};
    wk_buf_addf(&path, "%s%s", folder, wk_str_ends(wk_str_of(folder), WK_STR("/")) ? "" : "/");
    char *unfinished = wk_strf("%s.whelk-%d.part", wk_buf_text(&path), (int)getpid());
    add_file_name(wk_str_of(output->name), &path);
    const char *whole = wk_buf_text(&path);
    wk_error *err =
        unfinished && !path.failed ? write_file(output, unfinished, whole) : wk_error_no_memory();
    if (!err)
        announce(output, wk_buf_str(&path));
    free(unfinished);
    wk_buf_fini(&path);
    return err;
}

wk_error *wk_answer_save(const wk_inference *inference, const char *folder)
{
    for (size_t i = 0; i < inference->output_count; i++) {
        const wk_client_tensor *output = &inference->outputs[i];
        if (wk_inference_output(inference, output->name) != output)
            return wk_errorf(WK_INTERNAL, "the server's reply has two outputs named '%s'",
                             output->name);
        WK_TRY(save(output, folder));
    }
    if (inference->output_count == 0)
        wk_terminal_note("the answer has no outputs, so nothing was saved");
    return NULL;
}
