/* index.c: the repository index, and the server's status, which says more of each row. */
#include "repository/index.h"

#include "base/no_memory.h"
#include "repository/describe.h"
#include "telemetry/log.h"

#define UNAVAILABLE "UNAVAILABLE"

typedef struct {
    void (*visit)(const wk_listed *row, void *context);
    void *context;
} lister;

static void list_failure(const lister *self, wk_listed row, const wk_error *failure)
{
    char *reason = wk_strf("%s: %s", wk_code_name(failure->code), failure->message);
    row.state = UNAVAILABLE;
    row.reason = reason ? reason : failure->message;
    self->visit(&row, self->context);
    free(reason);
}

static bool is_unloaded(const wk_entry *entry)
{
    return !entry->model && !entry->is_loading && !entry->reason;
}

static void list_entry(const lister *self, wk_listed row, const wk_entry *entry)
{
    row.version = entry->version;
    row.model = entry->model;
    if (entry->reason) {
        list_failure(self, row, entry->reason);
        return;
    }
    if (entry->model)
        row.state = "READY";
    else if (entry->is_loading)
        row.state = "LOADING";
    else if (entry->leaving)
        row.state = "UNLOADING";
    else
        row.state = UNAVAILABLE, row.reason = "unloaded";
    self->visit(&row, self->context);
}

/* location is NULL for a model that is not on disk. */
static void list_model(const lister *self, const wk_record *record, const wk_location *location)
{
    wk_listed row = {.name = record->name,
                     .name_space = record->name_space,
                     .version = WK_ANY_VERSION,
                     .load_error = record->latest.cause};
    size_t count = record->count;
    bool is_idle = true;
    for (size_t i = 0; i < count; i++)
        is_idle &= is_unloaded(&record->entries[i]);

    if (is_idle && location && location->other_place) {
        row.state = UNAVAILABLE;
        row.reason = WK_DUPLICATE_REASON;
        self->visit(&row, self->context);
    } else if (is_idle && row.load_error && (!count || record->latest.fault != WK_FAULT_VERSION)) {
        list_failure(self, row, row.load_error);
    } else if (count == 0 && location) {
        self->visit(&row, self->context);
    } else {
        for (size_t i = 0; i < count; i++)
            if (location || record->is_wanted || record->entries[i].leaving)
                list_entry(self, row, &record->entries[i]);
    }
}

static void list_unknown(const lister *self, const wk_location *location)
{
    list_model(self, &(wk_record){.name = location->name, .name_space = location->name_space},
               location);
}

void wk_index_each(wk_catalog *catalog, const wk_locations *on_disk,
                   void (*visit)(const wk_listed *row, void *context), void *context)
{
    const lister self = {visit, context};
    pthread_rwlock_rdlock(&catalog->lock);
    uint32_t next = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        const wk_record *record = catalog->records[i];
        const wk_location *own = NULL;
        for (; next < on_disk->count && !own; next++) {
            const wk_location *at = &on_disk->items[next];
            int order = wk_compare_ids(at->name, at->name_space, record->name, record->name_space);
            if (order > 0)
                break;
            if (order == 0)
                own = at;
            else
                list_unknown(&self, at);
        }
        list_model(&self, record, own);
    }
    for (; next < on_disk->count; next++)
        list_unknown(&self, &on_disk->items[next]);
    pthread_rwlock_unlock(&catalog->lock);
}

/* ---- As JSON ---- */

/* What the backends say of the loaded models. They are asked first, as that may take long. */
typedef struct {
    wk_models models;
    wk_error **objections; /* for each of them, or NULL */
    bool has_any;
} survey;

static const char *objection_to(const survey *self, const wk_model *model)
{
    for (size_t i = 0; self->has_any && i < self->models.count; i++)
        if (self->models.items[i] == model && self->objections[i])
            return self->objections[i]->message;
    return NULL;
}

typedef struct {
    const survey *survey;
    wk_error **objection;
} blame;

static bool blame_member(wk_model *member, void *context)
{
    const blame *self = context;
    const char *text = objection_to(self->survey, member);
    if (text)
        *self->objection =
            wk_errorf(WK_UNAVAILABLE, "its member '%s': %s", member->info.name, text);
    return text;
}

static wk_error *survey_init(survey *self, wk_server *server)
{
    *self = (survey){0};
    WK_TRY(wk_catalog_collect(&server->catalog, NULL, &self->models));
    self->objections = (wk_error **)calloc(self->models.count + 1, sizeof(wk_error *));
    if (!self->objections)
        return wk_error_no_memory();
    wk_model **models = self->models.items;
    for (size_t i = 0; i < self->models.count; i++) {
        self->objections[i] = models[i]->backend ? wk_model_check_ready(models[i]) : NULL;
        self->has_any |= self->objections[i] != NULL;
    }
    for (size_t i = 0; self->has_any && i < self->models.count; i++)
        if (!models[i]->backend)
            wk_model_visit_parts(models[i], blame_member, &(blame){self, &self->objections[i]});
    return NULL;
}

static void survey_fini(survey *self)
{
    for (size_t i = 0; self->objections && i < self->models.count; i++)
        wk_error_free(self->objections[i]);
    free((void *)self->objections);
    wk_models_fini(&self->models);
}

typedef struct {
    wk_buf *out;
    bool only_ready;
    const survey *survey; /* NULL for the index, which says less */
    size_t count;
} writer;

static void add_text(wk_buf *out, const char *key, const char *text)
{
    if (!text)
        return;
    wk_buf_addf(out, ",\"%s\":", key);
    wk_buf_add_json_string(out, wk_str_of(text));
}

/* The count is of all its GPUs together. */
static void add_devices(wk_buf *out, const Inference__ModelInstanceGroup *group)
{
    bool is_cpu = group->kind == INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_CPU;
    wk_buf_addf(out, ",\"device\":\"%s", is_cpu ? "CPU" : group->n_gpus ? "GPU" : "MODEL");
    for (size_t i = 0; i < group->n_gpus; i++)
        wk_buf_addf(out, "%c%d", i ? ',' : ' ', group->gpus[i]);
    wk_buf_addf(out, "\",\"count\":%zu}", wk_group_size(group));
}

static void add_details(wk_buf *out, const wk_model *model)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    add_text(out, "backend", *config->backend ? config->backend : config->platform);
    add_text(out, "engine", model->engine);
    wk_buf_add_text(out, ",\"instances\":[");
    for (size_t i = 0; i < config->n_instance_group; i++) {
        const Inference__ModelInstanceGroup *group = config->instance_group[i];
        wk_buf_add_text(out, i ? ",{\"name\":" : "{\"name\":");
        wk_buf_add_json_string(out, wk_str_of(group->name));
        add_devices(out, group);
    }
    /* Without %f, which follows an embedding program's locale. */
    unsigned long long load_us = model->load_ns / 1000;
    wk_buf_addf(out, "],\"asked_for_gpu\":%s,\"load_seconds\":%llu.%06llu",
                model->moved_to_cpu ? "true" : "false", load_us / 1000000, load_us % 1000000);
    wk_buf_addf(out, ",\"memory_bytes\":%llu", (unsigned long long)model->memory_bytes);
}

static void add_row(const wk_listed *row, void *context)
{
    writer *self = context;
    wk_buf *out = self->out;
    if (self->only_ready && !row->model)
        return;
    wk_buf_add_text(out, self->count++ ? ",{\"name\":" : "{\"name\":");
    wk_buf_add_json_string(out, wk_str_of(row->name));
    if (row->version != WK_ANY_VERSION)
        wk_buf_addf(out, ",\"version\":\"%lld\"", (long long)row->version);
    add_text(out, "state", row->state);
    add_text(out, "reason", row->reason);
    if (self->survey) {
        add_text(out, "namespace", *row->name_space ? row->name_space : NULL);
        add_text(out, "load_error", row->load_error ? row->load_error->message : NULL);
        if (row->model)
            add_details(out, row->model);
        add_text(out, "unready", objection_to(self->survey, row->model));
    }
    wk_buf_add_char(out, '}');
}

/* A repository that cannot be read does not hide the models that are served from it. */
static wk_error *add_rows(wk_server *server, writer *self)
{
    wk_locations on_disk = {0};
    wk_error *err =
        self->only_ready
            ? NULL
            : wk_scan_repositories(&server->repositories, server->runtime.options, NULL, &on_disk);
    wk_buf_add_char(self->out, '[');
    wk_index_each(&server->catalog, &on_disk, add_row, self);
    wk_buf_add_char(self->out, ']');
    wk_locations_fini(&on_disk);
    if (wk_error_is_no_memory(err))
        return err;
    WK_LOG_FAILURE(err, "the index lacks some models that are not loaded");
    return NULL;
}

wk_error *wk_describe_index(wk_server *server, bool only_ready, wk_buf *out)
{
    return add_rows(server, &(writer){.out = out, .only_ready = only_ready});
}

wk_error *wk_describe_status(wk_server *server, wk_buf *out)
{
    static const char *const modes[] = {[TRITONSERVER_MODEL_CONTROL_NONE] = "none",
                                        [TRITONSERVER_MODEL_CONTROL_POLL] = "poll",
                                        [TRITONSERVER_MODEL_CONTROL_EXPLICIT] = "explicit"};
    WK_TRY(wk_server_check_running(server));
    const wk_options *options = server->runtime.options;
    survey asked;
    wk_error *err = survey_init(&asked, server);
    bool is_ready = wk_server_seems_ready(server) && !(asked.has_any && options->strict_readiness);
    wk_buf_addf(out,
                "{\"whelk_version\":\"" WHELK_VERSION "\",\"ready\":%s,\"control_mode\":\"%s\","
                "\"models\":",
                is_ready ? "true" : "false",
                options->on_demand ? "on-demand" : modes[options->control_mode]);
    if (!err)
        err = add_rows(server, &(writer){.out = out, .survey = &asked});
    wk_buf_add_char(out, '}');
    survey_fini(&asked);
    return err;
}
