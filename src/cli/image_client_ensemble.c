/* image_client_ensemble.c: ensemble_image_client, which sends files undecoded, as many in a request
 * as the model takes. If a request fails, its files are sent one by one to find the cause. */
#include "cli/image_client.h"

#include "cli/remote.h"

#include <inttypes.h>

/* Half of what a server takes over HTTP by default. A larger file goes alone. */
#define MAX_REQUEST_BYTES ((size_t)32 << 20)
#define MAX_REQUEST_FILES 1024

typedef Inference__ModelMetadataResponse__TensorMetadata tensor_metadata;

typedef struct {
    wk_image_options options;
    wk_arena arena;
    wk_remote remote;
    const tensor_metadata *input;
    wk_client_output wanted;
    uint32_t capacity;
    wk_image_files files;
    wk_inference inference;
    bool any_classified;

    /* The files that wait to be sent. */
    wk_buf elements;
    char *paths[MAX_REQUEST_FILES];
    uint32_t count;
} run;

static wk_error *find_model(run *r, const Inference__ModelMetadataResponse **metadata)
{
    wk_model_name *model = &r->options.model;
    bool is_named = model->name != NULL;
    if (!is_named)
        model->name = WK_V1_ENSEMBLE;
    wk_error *err = wk_client_model_metadata(r->remote.client, *model, &r->arena, metadata);
    if (!err || is_named || !strstr(err->message, WK_V1_ENSEMBLE))
        return err;
    model->name = WK_V2_ENSEMBLE;
    wk_error *other = wk_client_model_metadata(r->remote.client, *model, &r->arena, metadata);
    if (other) {
        err = wk_error_append(err, "; %s; name another model with -m", other->message);
        wk_error_free(other);
        return err;
    }
    wk_error_free(err);
    return NULL;
}

static wk_error *check_model(const Inference__ModelMetadataResponse *metadata)
{
    if (metadata->n_inputs != 1 || metadata->n_outputs != 1)
        return wk_errorf(WK_INVALID_ARG, "expecting 1 input and 1 output, got %zu and %zu",
                         metadata->n_inputs, metadata->n_outputs);
    const tensor_metadata *input = metadata->inputs[0];
    bool fits = strcmp(input->datatype, "BYTES") == 0 && input->n_shape >= 1 && input->n_shape <= 2;
    for (size_t i = 0; i < input->n_shape; i++)
        fits = fits && input->shape[i] <= 1;
    if (fits)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "input '%s' is %s %s, but a file is one BYTES element; for a model that takes "
                     "pixels, use image_client",
                     input->name, input->datatype,
                     wk_shape_text(input->shape, input->n_shape).text);
}

static wk_error *learn_model(run *r)
{
    const wk_image_options *options = &r->options;
    const Inference__ModelMetadataResponse *metadata;
    const Inference__ModelConfig *config;
    WK_TRY(wk_error_wrap(find_model(r, &metadata), "failed to get model metadata"));
    WK_TRY(
        wk_error_wrap(wk_client_model_config(r->remote.client, options->model, &r->arena, &config),
                      "failed to get model config"));
    WK_TRY(wk_error_wrap(check_model(metadata), "model '%s'", options->model.name));
    r->input = metadata->inputs[0];
    r->wanted = (wk_client_output){metadata->outputs[0]->name, options->classes};
    r->capacity = (uint32_t)WK_MIN(WK_MAX(config->max_batch_size, 1), MAX_REQUEST_FILES);
    if (options->verbose)
        wk_terminal_note("model '%s' takes up to %" PRIu32 " files as '%s'; output is '%s'",
                         options->model.name, r->capacity, r->input->name, r->wanted.name);
    return NULL;
}

/* A server that is away, or has lost the model, would fail every file alike. */
static bool may_be_a_files_fault(const wk_error *err)
{
    return err->code != WK_UNAVAILABLE && err->code != WK_NOT_FOUND && err->code != WK_CANCELLED;
}

static wk_error *send_files(run *r, char *const *paths, uint32_t count, wk_str elements)
{
    int64_t dims[] = {count, 1};
    wk_client_tensor input = {r->input->name, WK_TYPE_BYTES, dims, r->input->n_shape, elements};
    wk_inference *inference = &r->inference;
    inference->model = r->options.model;
    inference->inputs = &input;
    inference->input_count = 1;
    inference->wanted = &r->wanted;
    inference->wanted_count = 1;
    if (r->options.verbose)
        wk_terminal_note("sending a batch of %" PRIu32 ", with %zu bytes", count, elements.len);
    WK_TRY(wk_client_infer(r->remote.client, inference));
    wk_inference_wait(inference);
    inference->inputs = NULL;
    if (!inference->error) {
        r->any_classified = true;
        return wk_image_print_results(&r->options, NULL, paths, count,
                                      wk_inference_output(inference, r->wanted.name));
    }
    if (!may_be_a_files_fault(inference->error))
        return wk_error_wrap(wk_error_copy(inference->error), "unable to run model");
    if (count == 1) {
        r->files.failures++;
        wk_terminal_report(
            wk_error_wrap(wk_error_copy(inference->error), "unable to classify '%s'", paths[0]));
        return NULL;
    }
    for (uint32_t i = 0; i < count; i++) {
        wk_str before = elements;
        wk_str file;
        wk_bytes_next(&elements, &file);
        WK_TRY(send_files(r, paths + i, 1, (wk_str){before.ptr, before.len - elements.len}));
    }
    return NULL;
}

static void forget_waiting(run *r)
{
    while (r->count)
        free(r->paths[--r->count]);
    r->elements.len = 0;
}

static wk_error *send_waiting(run *r)
{
    wk_error *err = r->count ? send_files(r, r->paths, r->count, wk_buf_str(&r->elements)) : NULL;
    forget_waiting(r);
    return err;
}

static wk_error *classify(run *r)
{
    if (r->options.dump_path)
        wk_terminal_note("-p has no effect: the server makes the tensors");
    WK_TRY(wk_remote_open(&r->remote, &r->options.client));
    WK_TRY(learn_model(r));
    r->files = (wk_image_files){.options = &r->options};
    for (const char *path; (path = wk_image_files_next(&r->files, NULL));) {
        wk_str file = wk_buf_str(&r->files.content);
        if (r->count == r->capacity || r->elements.len + file.len > MAX_REQUEST_BYTES)
            WK_TRY(send_waiting(r));
        uint32_t size = (uint32_t)file.len;
        wk_buf_add(&r->elements, &size, sizeof size);
        wk_buf_add_str(&r->elements, file);
        char *copy = r->elements.failed ? NULL : strdup(path);
        if (!copy)
            return wk_error_no_memory();
        r->paths[r->count++] = copy;
    }
    WK_TRY(send_waiting(r));
    return wk_image_files_summary(&r->files, r->any_classified);
}

int wk_ensemble_image_client_main(int argc, char **argv)
{
    (void)argc;
    run r = {0};
    wk_error *err = wk_ensemble_options_parse(argv, &r.arena, &r.options);
    if (!err && r.options.help)
        wk_ensemble_options_describe(stdout);
    else if (!err)
        err = classify(&r);
    int status = wk_terminal_finish(err, r.files.failures ? EXIT_FAILURE : EXIT_SUCCESS);
    wk_remote_close(&r.remote);
    wk_inference_fini(&r.inference);
    forget_waiting(&r);
    wk_buf_fini(&r.elements);
    wk_image_files_fini(&r.files);
    wk_arena_fini(&r.arena);
    return status;
}
