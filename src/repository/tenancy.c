/* tenancy.c: see tenancy.h. */
#include "repository/tenancy.h"

#include "ensemble/ensemble.h"
#include "repository/record.h"
#include "sched/batcher.h"
#include "sequence/sequencer.h"
#include "telemetry/log.h"

typedef struct {
    wk_catalog *catalog;
    wk_record *record; /* NULL unless it has been served */
    int64_t version;
    uint64_t stamp;
    wk_origin *origin; /* a reference, which keeps an uploaded or downloaded folder */
    wk_agents *agents; /* a reference, or NULL */
    wk_config *config;
    wk_config *regrouped; /* the next config, until it is admitted with that */
} tenancy;

static void tenancy_free(void *data)
{
    tenancy *self = data;
    bool was_uploaded = self->origin->upload;
    wk_agents_unref(self->agents);
    wk_origin_unref(self->origin);
    wk_config_free(self->config);
    wk_config_free(self->regrouped);
    if (self->record)
        wk_record_note_gone(self->catalog, self->record, self->version, was_uploaded);
    free(self);
}

static wk_error *load_by_kind(wk_server *server, const wk_model_source *source, wk_model **out)
{
    wk_runtime *runtime = &server->runtime;
    if (wk_ensemble_of(source->config))
        return wk_ensemble_load(runtime, source, out);
    bool has_sequences = wk_config_message(source->config)->scheduling_choice_case ==
                         INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING;
    wk_claims_begin_load(&server->claims, runtime->options->load_thread_count);
    wk_error *err = wk_server_check_loading(server);
    if (!err)
        err =
            wk_model_load(runtime, source, has_sequences ? wk_sequencer_new : wk_batcher_new, out);
    wk_claims_end_load(&server->claims);
    return err;
}

static wk_error *load_with_retries(wk_server *server, const wk_terms *terms, int64_t version,
                                   wk_model **out)
{
    const wk_location *location = &terms->origin->location;
    const wk_download *download = terms->origin->download;
    const char *moved = wk_agents_moved_to(terms->agents);
    const wk_model_source source = {.folder =
                                        moved ? moved : wk_download_view(download, location).folder,
                                    .name_space = location->name_space,
                                    .is_single_file = location->file != NULL,
                                    .version = version,
                                    .config = terms->config};
    WK_LOG_INFO("loading: " WK_ID ":%lld", WK_ID_ARG(location), (long long)version);
    for (unsigned retries = server->runtime.options->load_retry_count;; retries--) {
        wk_error *err = load_by_kind(server, &source, out);
        if (!err)
            return NULL;
        err = wk_download_reword(download, err);
        WK_LOG_ERROR("failed to load '" WK_ID "' version %lld: %s: %s", WK_ID_ARG(location),
                     (long long)version, wk_code_name(err->code), err->message);
        if (retries == 0 || !wk_server_may_load(server))
            return err;
        wk_error_free(err);
    }
}

wk_error *wk_tenancy_load(wk_server *server, const wk_terms *terms, int64_t version, wk_model **out)
{
    *out = NULL;
    WK_TRY(wk_server_check_loading(server));
    tenancy *self = wk_zalloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    *self = (tenancy){.version = version,
                      .stamp = terms->stamp,
                      .origin = wk_origin_ref(terms->origin),
                      .agents = wk_agents_ref(terms->agents)};
    wk_error *err = wk_config_copy(terms->config, &self->config);
    if (!err)
        err = load_with_retries(server, terms, version, out);
    if (err) {
        tenancy_free(self);
        return err;
    }
    (*out)->on_gone = tenancy_free;
    (*out)->on_gone_data = self;
    return NULL;
}

static void pack(const wk_config *config, bool with_groups, wk_buf *out)
{
    Inference__ModelConfig message = *wk_config_message(config);
    message.version_policy = NULL;
    if (!with_groups)
        message.n_instance_group = 0;
    char *room = wk_buf_reserve(out, protobuf_c_message_get_packed_size(&message.base));
    if (room)
        out->len += protobuf_c_message_pack(&message.base, (uint8_t *)room);
}

/* Apart from their version policies. Without memory, they are not. */
static bool are_equal(const wk_config *a, const wk_config *b, bool with_groups)
{
    wk_buf left = {0};
    wk_buf right = {0};
    pack(a, with_groups, &left);
    pack(b, with_groups, &right);
    bool equal = !left.failed && !right.failed && wk_str_eq(wk_buf_str(&left), wk_buf_str(&right));
    wk_buf_fini(&left);
    wk_buf_fini(&right);
    return equal;
}

/* An ensemble is always loaded anew, which costs little: it has taken things from its members. */
bool wk_tenancy_can_stay(const wk_model *model, const wk_terms *terms)
{
    const tenancy *self = model->on_gone_data;
    if (self->stamp != terms->stamp || wk_ensemble_of(terms->config) ||
        wk_agents_moved_to(self->agents) || wk_agents_moved_to(terms->agents))
        return false;
    return are_equal(self->config, terms->config, true) ||
           (are_equal(self->config, terms->config, false) &&
            wk_model_can_regroup(model, terms->config));
}

wk_error *wk_tenancy_regroup(wk_model *model, const wk_config *config)
{
    tenancy *self = model->on_gone_data;
    bool was_regrouped = self->regrouped;
    wk_config_free(self->regrouped);
    self->regrouped = NULL;
    if (!config)
        return was_regrouped ? wk_model_regroup(model, self->config) : NULL;
    if (!wk_model_can_regroup(model, config))
        return NULL; /* it can stay, so its groups are equal */
    WK_TRY(wk_config_copy(config, &self->regrouped));
    return wk_model_regroup(model, config);
}

void wk_tenancy_admit(wk_model *model, wk_catalog *catalog, wk_record *record,
                      const wk_terms *terms)
{
    tenancy *self = model->on_gone_data;
    if (self->regrouped) {
        wk_config_free(self->config);
        self->config = self->regrouped;
        self->regrouped = NULL;
    }
    wk_agents *previous = self->agents;
    self->agents = wk_agents_ref(terms->agents);
    wk_agents_count_version(self->agents);
    if (self->record)
        wk_agents_discount_version(previous);
    wk_agents_unref(previous);
    self->catalog = catalog;
    self->record = record;
}

void wk_tenancy_end(wk_model *model, wk_model *successor)
{
    const tenancy *self = model->on_gone_data;
    model->is_leaving = true;
    model->scheduler->kind->retire(model->scheduler, successor);
    if (self->record)
        wk_agents_discount_version(self->agents);
}
