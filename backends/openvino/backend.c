/* backend.c: the entry points of the OpenVINO backend.
 * A model is compiled once, and each of its instances has one of the engine's requests. */
#include "base/file.h"
#include "kit/entry/entry.h"
#include "kit/settings.h"
#include "openvino/runner.h"
#include "openvino/survey.h"

#include <limits.h>

typedef struct {
    json_t *json;
    const char *library;
    int default_max_batch_size;
} backend_state;

typedef struct {
    wk_ov_network network;
    wk_signature signature;
    wk_ov_habits habits;
} model_state;

/* What only a load needs. */
typedef struct {
    wk_ov_options options;
    char *path;
    wk_graph graph;
} load_state;

static const wk_setting setting_table[] = {
    {.name = "library", .kind = WK_SETTING_TEXT, .offset = offsetof(backend_state, library)},
    {.name = "default-max-batch-size",
     .kind = WK_SETTING_NUMBER,
     .offset = offsetof(backend_state, default_max_batch_size),
     .min = -1,
     .max = INT_MAX},
    {0},
};

static wk_error *init_backend(void *memory, TRITONBACKEND_Backend *handle)
{
    backend_state *state = memory;
    return wk_settings_of_backend(handle, setting_table, state, &state->json);
}

static void fini_backend(void *memory)
{
    const backend_state *state = memory;
    json_decref(state->json);
}

static wk_error *find_file(const wk_hosted_model *model, char **path)
{
    *path = wk_strf("%s/%s", model->version_folder,
                    wk_json_text(model->config, "default_model_filename"));
    if (!*path)
        return wk_error_no_memory();
    if (wk_path_is_saved_model(*path))
        return NULL;
    free(*path);
    *path = NULL;
    return wk_hosted_model_file(model, "model.xml", path);
}

static wk_error *read_signature(wk_signature *signature, const wk_hosted_model *model)
{
    wk_signature_fini(signature);
    *signature = (wk_signature){0};
    return wk_signature_init(signature, model->name, model->config);
}

static bool lists_whole_shapes(const wk_signature *signature, const wk_graph *graph)
{
    const wk_graph_tensor *tensor =
        signature->input_count ? wk_graph_find(&graph->inputs, signature->inputs->name) : NULL;
    return signature->max_batch_size == 0 && tensor && tensor->rank == signature->inputs->rank;
}

/* Triton batches only by layout. A model with a variable first dimension and no layout takes any
 * number of rows there, which a max_batch_size of ours would refuse. */
static wk_error *complete_batching(model_state *state, const backend_state *backend,
                                   wk_hosted_model *model, const wk_graph *graph)
{
    bool wanted = false;
    WK_TRY_HOST(TRITONBACKEND_ModelAutoCompleteConfig(model->handle, &wanted));
    if (!wanted || !state->habits.has_batch_layout || lists_whole_shapes(&state->signature, graph))
        return NULL;
    WK_TRY(wk_complete_batching(model, WK_MAX(backend->default_max_batch_size, 1)));
    WK_TRY(wk_hosted_model_set_config(model));
    return read_signature(&state->signature, model);
}

static wk_error *load_model(model_state *state, const backend_state *backend,
                            wk_hosted_model *model, load_state *load)
{
    wk_ov_network *network = &state->network;
    wk_signature *signature = &state->signature;
    WK_TRY(wk_ov_options_init(&load->options, model));
    WK_TRY(wk_ov_open(backend->library, model));
    WK_TRY(wk_hosted_model_set_engine(model, wk_ov_name()));
    WK_TRY(find_file(model, &load->path));
    WK_TRY(wk_ov_network_read(network, &load->options, load->path));

    WK_TRY(read_signature(signature, model));
    WK_TRY(wk_ov_network_describe(network, signature, &load->graph));
    state->habits = wk_ov_survey(load->path, &load->graph);
    WK_TRY(complete_batching(state, backend, model, &load->graph));
    WK_TRY(wk_ov_network_fit(network, &load->options, signature, &load->graph));
    WK_TRY(wk_graph_complete(&load->graph, model, 0));
    WK_TRY(read_signature(signature, model));
    WK_TRY(wk_graph_check(&load->graph, signature));

    WK_TRY(wk_ov_network_compile(network, &load->options, model, wk_ov_instance_count(model)));
    wk_ov_network_settle_outputs(network, signature);
    bool is_foreseeable = state->habits.runs_straight && wk_ov_is_on_cpu(&load->options) &&
                          !load->options.extension && wk_ov_waits_briefly(model, signature);
    WK_HOST_LOG(VERBOSE, "model '%s' runs on %s", model->name,
                is_foreseeable ? "any thread" : "its instances' threads");
    return is_foreseeable ? wk_hosted_model_allow_any_thread(model) : NULL;
}

static wk_error *init_model(void *state, void *backend, wk_hosted_model *model)
{
    load_state load = {0};
    wk_error *err = load_model(state, backend, model, &load);
    wk_arena_fini(&load.graph.arena);
    free(load.path);
    wk_ov_options_fini(&load.options);
    return err;
}

static void fini_model(void *memory)
{
    model_state *state = memory;
    wk_ov_network_fini(&state->network);
    wk_signature_fini(&state->signature);
}

static wk_error *init_instance(void *runner, void *memory, TRITONBACKEND_ModelInstance *handle)
{
    const model_state *model = memory;
    return wk_ov_runner_new(handle, &model->network, &model->signature, model->habits.keeps_state,
                            (wk_ov_runner **)runner);
}

static void fini_instance(void *runner)
{
    wk_ov_runner_free(*(wk_ov_runner **)runner);
}

static wk_error *execute(void *runner, TRITONBACKEND_Request **requests, size_t count)
{
    return wk_ov_execute(*(wk_ov_runner **)runner, requests, count);
}

const wk_backend_table wk_this_backend = {
    .backend_size = sizeof(backend_state),
    .init_backend = init_backend,
    .fini_backend = fini_backend,
    .model_size = sizeof(model_state),
    .init_model = init_model,
    .fini_model = fini_model,
    .instance_size = sizeof(wk_ov_runner *),
    .init_instance = init_instance,
    .fini_instance = fini_instance,
    .execute = execute,
    .prefers_cpu = true,
};
