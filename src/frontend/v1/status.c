/* status.c: the messages that describe the server, made from the JSON of the shared operations.
 * A model may come or go between two of those, so a part that is missing is no error. */
#include "base/clock.h"
#include "config/json_tree.h"
#include "config/message_json.h"
#include "frontend/v1/control.h"

#include "base/no_memory.h"
#include "v1_service.pb-c.h"

#define TYPE(name) (&nvidia__inferenceserver__##name##__descriptor)
#define STATE(name) NVIDIA__INFERENCESERVER__MODEL_READY_STATE__MODEL_##name

/* Builds messages by the names of their fields. Running out of memory is sticky, and every function
 * accepts the NULL that it leaves. */
typedef struct {
    const wk_v1_control *control;
    wk_arena *arena;
    bool failed;
} builder;

static const wk_field *field_of(const wk_message *message, const char *name)
{
    return wk_field_named(message->descriptor, wk_str_of(name));
}

static void put(builder *b, wk_message *message, const char *name, wk_value value)
{
    b->failed |= !message || !wk_field_put(b->arena, message, field_of(message, name), value);
}

static void put_number(builder *b, wk_message *message, const char *name, uint64_t number)
{
    put(b, message, name, (wk_value){.natural = number});
}

static void put_text(builder *b, wk_message *message, const char *name, const char *text)
{
    const char *copy = wk_arena_text(b->arena, wk_str_of(text));
    put(b, copy ? message : NULL, name, (wk_value){.text = copy});
}

static wk_message *put_new(builder *b, wk_message *message, const char *name)
{
    wk_message *part =
        message ? wk_message_new(b->arena, field_of(message, name)->descriptor) : NULL;
    put(b, part ? message : NULL, name, (wk_value){.message = part});
    return part;
}

static const char *text_at(const json_t *row, const char *key)
{
    const char *text = json_string_value(json_object_get(row, key));
    return text ? text : "";
}

static uint64_t number_at(const json_t *row, const char *key)
{
    uint64_t number;
    if (wk_str_to_u64(wk_str_of(text_at(row, key)), &number))
        return number;
    return (uint64_t)json_integer_value(json_object_get(row, key));
}

/* The caller owns the rows. */
static wk_error *ask_for_rows(const builder *b, wk_operation operation, bool ready_only,
                              json_t **rows)
{
    wk_buf json = {0};
    const wk_errand *errand = &b->control->errand;
    wk_arguments arguments = {.scope = errand->arguments.scope, .ready_only = ready_only};
    wk_error *err = wk_operation_run(errand->frontend, operation, &arguments, &json);
    if (!err)
        err = wk_json_parse(wk_buf_str(&json), rows);
    wk_buf_fini(&json);
    return err;
}

/* Puts an operation's answer in the field, or an empty message if the operation has none. */
static wk_message *put_answer(builder *b, wk_message *message, const char *name,
                              wk_operation operation, const char *model, const char *version)
{
    if (!message)
        return NULL;
    wk_arguments arguments = {.query = {.model = wk_str_of(model), .version = wk_str_of(version)}};
    wk_buf json = {0};
    wk_message *part = NULL;
    wk_error *err = wk_operation_run(b->control->errand.frontend, operation, &arguments, &json);
    if (!err)
        err = wk_message_from_json(field_of(message, name)->descriptor, wk_buf_str(&json),
                                   WK_UNKNOWN_KEYS_SKIP, b->arena, &part);
    wk_buf_fini(&json);
    if (!err) {
        put(b, message, name, (wk_value){.message = part});
        return part;
    }
    b->failed |= wk_error_is_no_memory(err);
    wk_error_free(err);
    return put_new(b, message, name);
}

/* ---- ServerStatus ---- */

static int state_of(const json_t *row)
{
    const char *state = text_at(row, "state");
    return strcmp(state, "READY") == 0       ? STATE(READY)
           : strcmp(state, "LOADING") == 0   ? STATE(LOADING)
           : strcmp(state, "UNLOADING") == 0 ? STATE(UNLOADING)
                                             : STATE(UNAVAILABLE);
}

static void add_version(builder *b, wk_message *model, const json_t *row)
{
    wk_message *entry = put_new(b, model, "version_status");
    put_number(b, entry, "key", number_at(row, "version"));
    wk_message *status = state_of(row) == STATE(READY) && b->control->shows_statistics
                             ? put_answer(b, entry, "value", WK_OP_REQUEST_STATISTICS,
                                          text_at(row, "name"), text_at(row, "version"))
                             : put_new(b, entry, "value");
    put_number(b, status, "ready_state", (uint64_t)state_of(row));
    if (*text_at(row, "reason"))
        put_text(b, put_new(b, status, "ready_state_reason"), "message", text_at(row, "reason"));
}

static bool has_ready_version(const json_t *rows, size_t first, const char *name)
{
    for (size_t i = first;
         i < json_array_size(rows) && strcmp(text_at(json_array_get(rows, i), "name"), name) == 0;
         i++)
        if (state_of(json_array_get(rows, i)) == STATE(READY))
            return true;
    return false;
}

/* A model that has no version ready has only its name for a config. Asking for that would load it
 * on demand, which a list of all models must not do. */
static wk_message *add_model(builder *b, wk_message *status, const char *name, bool asks)
{
    wk_message *entry = put_new(b, status, "model_status");
    put_text(b, entry, "key", name);
    wk_message *model = put_new(b, entry, "value");
    Inference__ModelConfig *config =
        (Inference__ModelConfig *)(asks ? put_answer(b, model, "config", WK_OP_MODEL_CONFIG, name,
                                                     "")
                                        : put_new(b, model, "config"));
    if (config && !*config->name)
        put_text(b, &config->base, "name", name);
    if (config && !*config->platform)
        config->platform = config->backend;
    return model;
}

/* The rows of one model follow each other. One without a state has never been asked for. */
static size_t add_models(builder *b, wk_message *status, const json_t *rows, wk_str wanted)
{
    size_t count = 0;
    const char *previous = NULL;
    wk_message *model = NULL;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *name = text_at(row, "name");
        if (!*text_at(row, "state") || (wanted.len && !wk_str_eq(wanted, wk_str_of(name))))
            continue;
        if (!previous || strcmp(name, previous) != 0) {
            model = add_model(b, status, name, wanted.len || has_ready_version(rows, i, name));
            count++;
        }
        previous = name;
        if (*text_at(row, "version"))
            add_version(b, model, row);
    }
    return count;
}

static void add_counters(builder *b, wk_message *status, wk_v1_service *service)
{
    static const char *const names[WK_V1_COUNTERS] = {
        [WK_V1_COUNT_STATUS] = "status_stats",
        [WK_V1_COUNT_HEALTH] = "health_stats",
        [WK_V1_COUNT_MODEL_CONTROL] = "model_control_stats",
        [WK_V1_COUNT_SHARED_MEMORY] = "shm_control_stats",
        [WK_V1_COUNT_REPOSITORY] = "repository_stats",
    };
    for (int i = 0; i < WK_V1_COUNTERS; i++) {
        uint64_t count = atomic_load_explicit(&service->counters[i].count, memory_order_relaxed);
        if (!count)
            continue;
        wk_message *success = put_new(b, put_new(b, status, names[i]), "success");
        put_number(b, success, "count", count);
        put_number(b, success, "total_time_ns",
                   atomic_load_explicit(&service->counters[i].ns, memory_order_relaxed));
    }
}

/* Clients read a model's status before they call it. If the load fails, the index says why. */
static void load_on_demand(const wk_frontend *frontend, wk_str name)
{
    wk_buf json = {0};
    wk_error_free(wk_operation_run(frontend, WK_OP_MODEL_METADATA,
                                   &(wk_arguments){.query.model = name}, &json));
    wk_buf_fini(&json);
}

wk_error *wk_v1_server_status(const wk_v1_control *control, wk_arena *arena, wk_message **out)
{
    const wk_frontend *frontend = control->errand.frontend;
    wk_str wanted = control->errand.arguments.query.model;
    const char *name;
    WK_TRY(wk_argument_text(arena, "model name", wanted, &name));
    if (wanted.len && frontend->loads_on_demand)
        load_on_demand(frontend, wanted);
    builder b = {.control = control, .arena = arena};
    json_t *rows = NULL;
    WK_TRY(ask_for_rows(&b, WK_OP_REPOSITORY_INDEX, !control->shows_repository, &rows));
    wk_message *status = *out = wk_message_new(arena, TYPE(server_status));
    size_t count = add_models(&b, status, rows, wanted);
    json_decref(rows);
    if (wanted.len && !count)
        return wk_errorf(WK_INVALID_ARG, "no status available for unknown model '%s'", name);

    put_text(&b, status, "id", frontend->v1->id);
    put_text(&b, status, "version", frontend->v1->version);
    put_number(&b, status, "uptime_ns", wk_now_ns() - frontend->v1->start_ns);
    put_number(&b, status, "ready_state",
               wk_frontend_is_draining(frontend)
                   ? NVIDIA__INFERENCESERVER__SERVER_READY_STATE__SERVER_EXITING
                   : NVIDIA__INFERENCESERVER__SERVER_READY_STATE__SERVER_READY);
    if (!wanted.len && control->shows_statistics &&
        !wk_scope_is_limited(control->errand.arguments.scope))
        add_counters(&b, status, frontend->v1);
    return b.failed ? wk_error_no_memory() : NULL;
}

/* ---- The two lists ---- */

wk_error *wk_v1_repository_index(const wk_v1_control *control, wk_arena *arena, wk_message **out)
{
    builder b = {.control = control, .arena = arena};
    json_t *rows = NULL;
    WK_TRY(ask_for_rows(&b, WK_OP_REPOSITORY_INDEX, false, &rows));
    *out = wk_message_new(arena, TYPE(model_repository_index));
    const char *previous = "";
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *name = text_at(json_array_get(rows, i), "name");
        if (strcmp(name, previous) != 0)
            put_text(&b, put_new(&b, *out, "models"), "name", name);
        previous = name;
    }
    json_decref(rows);
    return b.failed || !*out ? wk_error_no_memory() : NULL;
}

static wk_error *add_regions(builder *b, wk_message *status, wk_operation operation)
{
    json_t *rows = NULL;
    WK_TRY(ask_for_rows(b, operation, false, &rows));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        wk_message *region = put_new(b, status, "shared_memory_region");
        if (b->control->form == WK_V1_ANSWER_GRPC)
            put(b, region ? status : NULL, "for_client_library", (wk_value){.message = region});
        put_text(b, region, "name", text_at(row, "name"));
        put_number(b, region, "byte_size", number_at(row, "byte_size"));
        if (operation == WK_OP_CUDA_MEMORY_STATUS) {
            put_number(b, put_new(b, region, "cuda_shared_memory"), "device_id",
                       number_at(row, "device_id"));
            continue;
        }
        wk_message *system = put_new(b, region, "system_shared_memory");
        put_text(b, system, "shared_memory_key", text_at(row, "key"));
        put_number(b, system, "offset", number_at(row, "offset"));
    }
    json_decref(rows);
    return NULL;
}

wk_error *wk_v1_regions(const wk_v1_control *control, wk_arena *arena, wk_message **out)
{
    builder b = {.control = control, .arena = arena};
    *out = wk_message_new(arena, control->form == WK_V1_ANSWER_GRPC
                                     ? TYPE(shared_memory_control_response__status)
                                     : TYPE(shared_memory_status));
    WK_TRY(add_regions(&b, *out, WK_OP_SHARED_MEMORY_STATUS));
    WK_TRY(add_regions(&b, *out, WK_OP_CUDA_MEMORY_STATUS));
    return b.failed || !*out ? wk_error_no_memory() : NULL;
}
