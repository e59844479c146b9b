/* upload.c: see upload.h. Backends give parameters meanings of their own, so any value that could
 * be a path out of the folder counts as one. */
#include "frontend/upload.h"

#include "base/file.h"
#include "bridge/library.h"
#include "config/message_json.h"
#include "frontend/keys.h"

#include "model_config.pb-c.h"

#define ADVICE "; start the server with --allow-model-upload=true to allow that"
#define OWN_FOLDER "$$TRITON_MODEL_DIRECTORY/"

typedef Inference__ModelOptimizationPolicy__ExecutionAccelerators accelerators;
typedef Inference__ModelOptimizationPolicy__ExecutionAccelerators__Accelerator accelerator;

/* Each place is a field and its value, both followed by a NUL. */
static void add_place(wk_buf *places, const char *field, const char *value)
{
    wk_buf_add(places, field, strlen(field) + 1);
    wk_buf_add(places, value, strlen(value) + 1);
}

/* For a value that is looked for in the model's folder. */
static void note_file(wk_buf *places, const char *field, const char *value)
{
    if (*value == '/' || wk_path_climbs_out(value))
        add_place(places, field, value);
}

static void note_word(wk_buf *places, const char *field, const char *value)
{
    if (strchr(value, '/') || strcmp(value, "..") == 0)
        add_place(places, field, value);
}

static void note_parameter(wk_buf *places, const char *key, const char *value)
{
    if (wk_str_starts(wk_str_of(value), WK_STR(OWN_FOLDER))) {
        if (wk_path_climbs_out(value + strlen(OWN_FOLDER)))
            add_place(places, key, value);
    } else if (strcmp(key, "EXECUTION_ENV_PATH") == 0) {
        add_place(places, key, value);
    } else {
        note_word(places, key, value);
    }
}

static void note_accelerators(wk_buf *places, accelerator **list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < list[i]->n_parameters; j++)
            note_parameter(places, list[i]->parameters[j]->key, list[i]->parameters[j]->value);
}

static void note_all(wk_buf *places, const Inference__ModelConfig *config)
{
    note_word(places, "backend", config->backend);
    note_word(places, "platform", config->platform);
    note_word(places, "runtime", config->runtime);
    note_file(places, "default_model_filename", config->default_model_filename);
    for (size_t i = 0; i < config->n_cc_model_filenames; i++)
        note_file(places, "cc_model_filenames", config->cc_model_filenames[i]->value);
    for (size_t i = 0; i < config->n_parameters; i++)
        if (config->parameters[i]->value)
            note_parameter(places, config->parameters[i]->key,
                           config->parameters[i]->value->string_value);

    /* The loader looks for a bare name all over the system. */
    const Inference__ModelOperations *operations = config->model_operations;
    for (size_t i = 0; operations && i < operations->n_op_library_filename; i++)
        add_place(places, "op_library_filename", operations->op_library_filename[i]);

    const Inference__ModelRepositoryAgents *agents = config->model_repository_agents;
    for (size_t i = 0; agents && i < agents->n_agents; i++) {
        const Inference__ModelRepositoryAgents__Agent *agent = agents->agents[i];
        note_word(places, "model_repository_agents", agent->name);
        for (size_t j = 0; j < agent->n_parameters; j++)
            note_parameter(places, agent->parameters[j]->key, agent->parameters[j]->value);
    }
    const accelerators *all =
        config->optimization ? config->optimization->execution_accelerators : NULL;
    if (all) {
        note_accelerators(places, all->cpu_execution_accelerator, all->n_cpu_execution_accelerator);
        note_accelerators(places, all->gpu_execution_accelerator, all->n_gpu_execution_accelerator);
    }
}

/* A config that cannot be read names no place: the load will fail, and say why. */
static wk_error *find_places(wk_str json, wk_arena *arena, wk_buf *places)
{
    ProtobufCMessage *config;
    wk_error *err = wk_message_from_json(&inference__model_config__descriptor, json,
                                         WK_UNKNOWN_KEYS_SKIP, arena, &config);
    if (err && err->code != WK_INVALID_ARG)
        return err;
    if (!err)
        note_all(places, (const Inference__ModelConfig *)config);
    wk_error_free(err);
    return places->failed ? wk_error_no_memory() : NULL;
}

static void find_loaded_places(TRITONSERVER_Server *server, const char *model, wk_arena *arena,
                               wk_buf *places)
{
    const uint32_t format_version = 1;
    TRITONSERVER_Message *message = NULL;
    wk_str json;
    wk_error *err =
        wk_api(TRITONSERVER_ServerModelConfig(server, model, -1, format_version, &message));
    if (!err)
        err = wk_api(TRITONSERVER_MessageSerializeToJson(message, &json.ptr, &json.len));
    if (!err)
        err = find_places(json, arena, places);
    if (err)
        places->len = 0;
    wk_error_free(err);
    if (message)
        wk_api_ignore(TRITONSERVER_MessageDelete(message));
}

static wk_error *refuse_new(wk_str asked, wk_str loaded)
{
    while (asked.len) {
        wk_str field = wk_str_cut(&asked, '\0');
        wk_str value = wk_str_cut(&asked, '\0');
        bool is_known = false;
        for (wk_str rest = loaded; rest.len && !is_known;) {
            is_known = wk_str_eq(wk_str_cut(&rest, '\0'), field);
            is_known &= wk_str_eq(wk_str_cut(&rest, '\0'), value);
        }
        if (!is_known)
            return wk_errorf(WK_FORBIDDEN,
                             "the config sets %.*s to '%.*s', and a file outside the model's "
                             "folder may be code" ADVICE,
                             WK_STR_ARG(field), WK_STR_ARG(value));
    }
    return NULL;
}

wk_error *wk_upload_refuse(TRITONSERVER_Server *server, const char *model,
                           const wk_arguments *arguments, wk_arena *arena)
{
    if (arguments->upload_count)
        return wk_errorf(WK_FORBIDDEN,
                         "the load brings files, and a model's files may be code" ADVICE);
    if (!arguments->config.ptr)
        return NULL;
    wk_buf asked = {0};
    wk_buf loaded = {0};
    wk_error *err = find_places(arguments->config, arena, &asked);
    if (!err && asked.len) {
        find_loaded_places(server, model, arena, &loaded);
        err = refuse_new(wk_buf_str(&asked), wk_buf_str(&loaded));
    }
    wk_buf_fini(&asked);
    wk_buf_fini(&loaded);
    return err;
}
