/* describe.c: metadata, and the table of models. */
#include "repository/describe.h"

#include "repository/index.h"
#include "telemetry/log.h"

#define MAX_STATUS_WIDTH 100

void wk_describe_server(const wk_server *server, wk_buf *out)
{
    /* Triton's, in its order. */
    static const char *const extensions[] = {"classification",
                                             "sequence",
                                             "model_repository",
                                             "model_repository(unload_dependents)",
                                             "schedule_policy",
                                             "model_configuration",
                                             "system_shared_memory",
                                             "cuda_shared_memory",
                                             "binary_tensor_data",
                                             "parameters",
                                             "statistics",
                                             "trace",
                                             "logging"};
    wk_buf_add_text(out, "{\"name\":");
    wk_buf_add_json_string(out, wk_str_of(server->runtime.options->server_id));
    wk_buf_add_text(out, ",\"version\":\"" WHELK_VERSION "\",\"extensions\":[");
    for (size_t i = 0; i < WK_COUNT_OF(extensions); i++)
        wk_buf_addf(out, "%s\"%s\"", i ? "," : "", extensions[i]);
    wk_buf_add_text(out, "]}");
}

static void add_ports(wk_buf *out, const char *key, const wk_ports *ports)
{
    wk_buf_addf(out, ",\"%s\":[", key);
    for (const wk_port *port = ports->items; port < ports->items + ports->count; port++) {
        wk_buf_add_text(out, port > ports->items ? ",{\"name\":" : "{\"name\":");
        wk_buf_add_json_string(out, wk_str_of(port->name));
        wk_buf_addf(out, ",\"datatype\":\"%s\",\"shape\":[", wk_type_name(port->type));
        for (uint32_t i = 0; i < port->outer.rank; i++)
            wk_buf_addf(out, "%s%lld", i ? "," : "", (long long)port->outer.dims[i]);
        wk_buf_add_text(out, "]}");
    }
    wk_buf_add_char(out, ']');
}

wk_error *wk_describe_model(wk_server *server, const char *name, int64_t version, wk_buf *out)
{
    wk_model *model;
    WK_TRY(wk_server_acquire(server, name, version, &model));
    wk_models versions = {0};
    wk_error *err =
        version == WK_ANY_VERSION ? wk_catalog_collect(&server->catalog, name, &versions) : NULL;

    wk_buf_add_text(out, "{\"name\":");
    wk_buf_add_json_string(out, wk_str_of(name));
    wk_buf_add_text(out, ",\"versions\":[");
    for (size_t i = 0; i < versions.count; i++)
        wk_buf_addf(out, "%s\"%lld\"", i ? "," : "", (long long)versions.items[i]->info.version);
    if (versions.count == 0)
        wk_buf_addf(out, "\"%lld\"", (long long)model->info.version);
    const Inference__ModelConfig *config = wk_model_config(model);
    wk_buf_add_text(out, "],\"platform\":");
    wk_buf_add_json_string(out, wk_str_of(*config->platform ? config->platform : config->backend));
    add_ports(out, "inputs", &model->inputs);
    add_ports(out, "outputs", &model->outputs);
    wk_buf_add_char(out, '}');

    wk_models_fini(&versions);
    wk_model_unref(model);
    return err;
}

enum {
    COLUMNS = 3
};

typedef struct {
    wk_buf text; /* stays empty while the widths are measured */
    bool is_measured;
    size_t widths[COLUMNS];
} table;

static void add_row(table *self, const wk_str *cells)
{
    for (int i = 0; i < COLUMNS; i++) {
        if (self->is_measured)
            wk_buf_addf(&self->text, "| %-*.*s %s", (int)self->widths[i], (int)cells[i].len,
                        cells[i].ptr, i == COLUMNS - 1 ? "|\n" : "");
        else
            self->widths[i] = WK_MAX(self->widths[i], WK_MIN(cells[i].len, MAX_STATUS_WIDTH));
    }
}

static void add_rule(table *self)
{
    for (int i = 0; i < COLUMNS; i++)
        for (size_t at = 0; at < self->widths[i] + 3; at++)
            wk_buf_add_char(&self->text, at ? '-' : '+');
    wk_buf_add_text(&self->text, "+\n");
}

static void add_model_row(const wk_listed *row, void *context)
{
    char version[WK_DECIMAL_MAX];
    char *end = row->version == WK_ANY_VERSION ? version : wk_print_i64(version, row->version);
    wk_buf name = {0};
    wk_buf_addf(&name, WK_ID, WK_ID_ARG(row));
    wk_buf status = {0};
    wk_buf_addf(&status, "%s%s%s", row->state, row->reason ? ": " : "",
                row->reason ? row->reason : "");
    wk_str lines = wk_buf_str(&status);
    add_row(context, (wk_str[]){wk_buf_str(&name),
                                {version, (size_t)(end - version)},
                                wk_str_cut(&lines, '\n')});
    wk_buf_fini(&status);
    wk_buf_fini(&name);
}

void wk_log_model_table(wk_catalog *catalog)
{
    const wk_str heading[COLUMNS] = {WK_STR("Model"), WK_STR("Version"), WK_STR("Status")};
    table models = {0};
    add_row(&models, heading);
    wk_index_each(catalog, &(wk_locations){0}, add_model_row, &models);
    models.is_measured = true;
    add_rule(&models);
    add_row(&models, heading);
    add_rule(&models);
    wk_index_each(catalog, &(wk_locations){0}, add_model_row, &models);
    add_rule(&models);
    WK_LOG_INFO("Models:\n%s", wk_buf_text(&models.text));
    wk_buf_fini(&models.text);
}
