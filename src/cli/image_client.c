/* image_client.c: fills batches with images, sends them, and prints the replies in order.
 * The main thread decodes while a loop's thread talks to the server. Batches take turns in a small
 * ring, so memory does not grow with the number of images. */
#include "cli/image_client.h"

#include "cli/remote.h"

#include <errno.h>
#include <inttypes.h>

#define ASYNC_REQUESTS 8

/* Up to a batch of images, ready to send. */
typedef struct {
    char *tensors;
    char **paths;
    uint32_t count;
} image_set;

typedef struct {
    image_set images;
    wk_client_tensor input;
    wk_inference inference;
    char id[WK_DECIMAL_MAX + 1];
} batch;

typedef struct {
    wk_image_options options;
    wk_arena arena;
    wk_remote remote;
    wk_image_model model;
    wk_client_output wanted;
    wk_image_files files;
    image_set openers; /* the first images, to fill up the last batch */
    batch ring[ASYNC_REQUESTS];
    size_t ring_size;
    uint64_t sent;
    uint64_t answered;
} run;

static wk_error *learn_model(run *r)
{
    const wk_image_options *options = &r->options;
    const Inference__ModelMetadataResponse *metadata;
    const Inference__ModelConfig *config;
    WK_TRY(wk_error_wrap(
        wk_client_model_metadata(r->remote.client, options->model, &r->arena, &metadata),
        "failed to get model metadata"));
    WK_TRY(
        wk_error_wrap(wk_client_model_config(r->remote.client, options->model, &r->arena, &config),
                      "failed to get model config"));
    WK_TRY(wk_error_wrap(wk_image_model_init(&r->model, options, metadata, config), "model '%s'",
                         options->model.name));
    r->wanted = (wk_client_output){r->model.output, options->classes};
    const wk_image_spec *spec = &r->model.recipe.spec;
    if (options->verbose)
        wk_terminal_note("input '%s' is %s %s, %s, scaled by %s; output is '%s'", r->model.input,
                         wk_type_name(spec->type), wk_shape_text(r->model.dims, r->model.rank).text,
                         spec->layout == WK_IMAGE_NCHW ? "NCHW" : "NHWC", options->scaling->name,
                         r->model.output);
    return NULL;
}

static char *tensor_at(const run *r, const image_set *set, size_t index)
{
    return set->tensors + index * r->model.recipe.tensor_size;
}

static void clear_set(image_set *set)
{
    while (set->count)
        free(set->paths[--set->count]);
}

static void free_set(image_set *set)
{
    clear_set(set);
    free(set->paths);
    free(set->tensors);
}

static bool reserve_set(const run *r, image_set *set)
{
    if (!set->tensors)
        set->tensors = calloc(r->options.batch_size, r->model.recipe.tensor_size);
    if (!set->paths)
        set->paths = calloc(r->options.batch_size, sizeof *set->paths);
    return set->tensors && set->paths;
}

/* Counts in the image whose tensor is already in the set's next place. */
static bool add_path(image_set *set, const char *path)
{
    char *copy = strdup(path);
    if (copy)
        set->paths[set->count++] = copy;
    return copy != NULL;
}

/* Adds from's images in turn until `to` is full. from is full, or is `to`, which then repeats. */
static bool fill_up(const run *r, image_set *to, const image_set *from)
{
    for (size_t i = 0; to->count < r->options.batch_size; i++) {
        memcpy(tensor_at(r, to, to->count), tensor_at(r, from, i), r->model.recipe.tensor_size);
        if (!add_path(to, from->paths[i]))
            return false;
    }
    return true;
}

static wk_error *dump(const char *path, const char *tensor, size_t size)
{
    FILE *file = fopen(path, "wbe");
    bool written = file && fwrite(tensor, 1, size, file) == size;
    if (file && fclose(file) != 0)
        written = false;
    return written ? NULL
                   : wk_errorf(WK_INVALID_ARG, "cannot write '%s': %s", path, strerror(errno));
}

/* Leaves the set with a whole batch, or empty if no image is left. */
static wk_error *fill(run *r, image_set *set)
{
    clear_set(set);
    if (!reserve_set(r, set) || !reserve_set(r, &r->openers))
        return wk_error_no_memory();
    while (set->count < r->options.batch_size) {
        const char *path = wk_image_files_next(&r->files, tensor_at(r, set, set->count));
        if (!path)
            break;
        if (!add_path(set, path))
            return wk_error_no_memory();
    }
    if (set->count == 0)
        return NULL;
    bool is_first = r->sent == 0;
    if (is_first && r->options.dump_path)
        WK_TRY(dump(r->options.dump_path, set->tensors, r->model.recipe.tensor_size));
    bool filled = is_first ? fill_up(r, set, set) && fill_up(r, &r->openers, set)
                           : fill_up(r, set, &r->openers);
    return filled ? NULL : wk_error_no_memory();
}

static wk_error *send_batch(run *r, batch *b)
{
    const wk_image_model *model = &r->model;
    *wk_print_u64(b->id, r->sent) = '\0';
    b->input = (wk_client_tensor){
        .name = model->input,
        .type = model->recipe.spec.type,
        .dims = model->dims,
        .rank = model->rank,
        .data = {b->images.tensors, b->images.count * model->recipe.tensor_size},
    };
    b->inference.model = r->options.model;
    b->inference.id = b->id;
    b->inference.inputs = &b->input;
    b->inference.input_count = 1;
    b->inference.wanted = &r->wanted;
    b->inference.wanted_count = 1;
    if (r->options.verbose)
        wk_terminal_note("sending request %s, with %zu bytes", b->id, b->input.data.len);
    WK_TRY(wk_client_infer(r->remote.client, &b->inference));
    r->sent++;
    return NULL;
}

static wk_error *print_oldest(run *r)
{
    uint64_t number = r->answered++;
    batch *b = &r->ring[number % r->ring_size];
    wk_inference_wait(&b->inference);
    if (b->inference.error)
        return wk_error_wrap(wk_error_copy(b->inference.error),
                             "inference failed for request %" PRIu64 ", which starts with '%s'",
                             number, b->images.paths[0]);
    char heading[sizeof "Request , batch size " + 2 * WK_DECIMAL_MAX];
    snprintf(heading, sizeof heading, "Request %" PRIu64 ", batch size %" PRIu32, number,
             b->images.count);
    return wk_image_print_results(&r->options, heading, b->images.paths, b->images.count,
                                  wk_inference_output(&b->inference, r->model.output));
}

static wk_error *classify(run *r)
{
    WK_TRY(wk_remote_open(&r->remote, &r->options.client));
    WK_TRY(learn_model(r));
    r->files = (wk_image_files){.options = &r->options, .recipe = &r->model.recipe};
    r->ring_size = r->options.async ? ASYNC_REQUESTS : 1;
    for (;;) {
        if (r->sent - r->answered == r->ring_size)
            WK_TRY(print_oldest(r));
        batch *b = &r->ring[r->sent % r->ring_size];
        WK_TRY(fill(r, &b->images));
        if (b->images.count == 0)
            break;
        WK_TRY(send_batch(r, b));
    }
    while (r->answered < r->sent)
        WK_TRY(print_oldest(r));
    return wk_image_files_summary(&r->files, r->sent > 0);
}

static void finish(run *r)
{
    wk_remote_close(&r->remote);
    for (size_t i = 0; i < ASYNC_REQUESTS; i++) {
        wk_inference_fini(&r->ring[i].inference);
        free_set(&r->ring[i].images);
    }
    free_set(&r->openers);
    wk_image_files_fini(&r->files);
    wk_arena_fini(&r->arena);
}

int wk_image_client_main(int argc, char **argv)
{
    run r = {0};
    wk_error *err = wk_image_options_parse(argc, argv, &r.arena, &r.options);
    if (!err && r.options.help)
        wk_image_options_describe(stdout);
    else if (!err)
        err = classify(&r);
    bool failed = err || r.files.failures;
    if (err)
        wk_terminal_report(err);
    finish(&r);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
