/* model.c: see model.h. */
#include "perf/model.h"

#include <inttypes.h>

#define MAX_DEPTH 32
#define MAX_PARTS 4096

typedef struct {
    wk_client *client;
    wk_arena *arena;
    wk_perf_model *model;
    uint32_t capacity;
} reader;

static bool same_model(wk_model_name a, wk_model_name b)
{
    return strcmp(a.name, b.name) == 0 &&
           strcmp(a.version ? a.version : "", b.version ? b.version : "") == 0;
}

bool wk_perf_part_is_first(const wk_perf_model *model, size_t part)
{
    size_t first = 0;
    while (first < part && !same_model(model->parts[first].name, model->parts[part].name))
        first++;
    return first == part;
}

static void note_sequences(wk_perf_model *model, const Inference__ModelSequenceBatching *batching)
{
    model->has_sequences = true;
    for (size_t i = 0; i < batching->n_control_input; i++) {
        for (size_t k = 0; k < batching->control_input[i]->n_control; k++)
            if (batching->control_input[i]->control[k]->data_type ==
                INFERENCE__DATA_TYPE__TYPE_STRING)
                model->has_text_ids = true;
    }
}

/* How many steps run this step's model; 0 unless it is the first of them. */
static unsigned count_uses(const Inference__ModelEnsembling *ensemble, size_t index)
{
    const Inference__ModelEnsembling__Step *step = ensemble->step[index];
    unsigned uses = 0;
    for (size_t i = 0; i < ensemble->n_step; i++) {
        if (strcmp(ensemble->step[i]->model_name, step->model_name) != 0 ||
            ensemble->step[i]->model_version != step->model_version)
            continue;
        if (i < index)
            return 0;
        uses++;
    }
    return uses;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH
static wk_error *add_part(reader *r, wk_model_name name, unsigned depth, unsigned uses)
{
    wk_perf_model *model = r->model;
    if (depth > MAX_DEPTH || model->part_count == MAX_PARTS)
        return wk_errorf(WK_UNSUPPORTED, "the ensemble is over %d deep or has over %d models",
                         MAX_DEPTH, MAX_PARTS);
    const Inference__ModelConfig *config;
    WK_TRY(wk_error_wrap(wk_client_model_config(r->client, name, r->arena, &config),
                         "cannot get the config of model '%s'", name.name));
    model->parts = wk_arena_make_room(r->arena, model->parts, sizeof *model->parts,
                                      model->part_count, &r->capacity);
    if (!model->parts)
        return wk_error_no_memory();
    bool is_ensemble = config->scheduling_choice_case ==
                       INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING;
    model->parts[model->part_count++] = (wk_perf_part){
        name, depth, uses, is_ensemble, config->response_cache && config->response_cache->enable};
    if (depth == 0)
        model->config = config;
    if (config->scheduling_choice_case ==
        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING)
        note_sequences(model, config->sequence_batching);

    for (size_t i = 0; is_ensemble && i < config->ensemble_scheduling->n_step; i++) {
        const Inference__ModelEnsembling__Step *step = config->ensemble_scheduling->step[i];
        wk_model_name inner = {step->model_name, NULL};
        if (step->model_version >= 0) {
            inner.version = wk_arena_textf(r->arena, "%" PRId64, step->model_version);
            if (!inner.version)
                return wk_error_no_memory();
        }
        unsigned inner_uses = count_uses(config->ensemble_scheduling, i);
        if (inner_uses)
            WK_TRY(add_part(r, inner, depth + 1, inner_uses));
    }
    return NULL;
}

wk_error *wk_perf_model_read(wk_client *client, wk_model_name name, wk_arena *arena,
                             wk_perf_model *out)
{
    *out = (wk_perf_model){0};
    WK_TRY(add_part(&(reader){client, arena, out, 0}, name, 0, 1));
    if (out->config->model_transaction_policy && out->config->model_transaction_policy->decoupled)
        return wk_errorf(WK_UNSUPPORTED,
                         "model '%s' is decoupled; only models that give one response to each "
                         "request can be measured",
                         name.name);
    return NULL;
}

static uint64_t count_of(const Inference__StatisticDuration *duration)
{
    return duration ? duration->count : 0;
}

static uint64_t time_of(const Inference__StatisticDuration *duration)
{
    return duration ? duration->ns : 0;
}

static wk_error *read_part(wk_client *client, wk_perf_part *part, wk_arena *scratch,
                           wk_arena *arena, wk_perf_stats *out)
{
    const Inference__ModelStatisticsResponse *reply;
    WK_TRY(wk_client_model_statistics(client, part->name, scratch, &reply));
    const Inference__ModelStatistics *latest = NULL;
    for (size_t i = 0; i < reply->n_model_stats; i++)
        if (!latest || strverscmp(reply->model_stats[i]->version, latest->version) > 0)
            latest = reply->model_stats[i];
    if (!latest || !latest->inference_stats)
        return wk_errorf(WK_NOT_FOUND, "the server's reply has none");
    if (!part->name.version)
        part->name.version = wk_arena_text(arena, wk_str_of(latest->version));
    const Inference__InferStatistics *times = latest->inference_stats;
    *out = (wk_perf_stats){{
        [WK_STAT_INFERENCES] = latest->inference_count,
        [WK_STAT_EXECUTIONS] = latest->execution_count,
        [WK_STAT_REQUESTS] = count_of(times->success),
        [WK_STAT_HITS] = count_of(times->cache_hit),
        [WK_STAT_MISSES] = count_of(times->cache_miss),
        [WK_STAT_REQUEST_NS] = time_of(times->success),
        [WK_STAT_QUEUE_NS] = time_of(times->queue),
        [WK_STAT_INPUT_NS] = time_of(times->compute_input),
        [WK_STAT_INFER_NS] = time_of(times->compute_infer),
        [WK_STAT_OUTPUT_NS] = time_of(times->compute_output),
        [WK_STAT_HIT_NS] = time_of(times->cache_hit),
        [WK_STAT_MISS_NS] = time_of(times->cache_miss),
    }};
    return part->name.version ? NULL : wk_error_no_memory();
}

wk_error *wk_perf_stats_read(wk_client *client, wk_perf_model *model, wk_arena *arena,
                             wk_perf_stats *out)
{
    wk_arena scratch = {0};
    wk_error *err = NULL;
    for (size_t i = 0; !err && i < model->part_count; i++)
        err = wk_error_wrap(read_part(client, &model->parts[i], &scratch, arena, &out[i]),
                            "cannot get the statistics of model '%s'", model->parts[i].name.name);
    wk_arena_fini(&scratch);
    return err;
}
