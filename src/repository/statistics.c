/* statistics.c: models' statistics as Triton's JSON. */
#include "repository/describe.h"

#include "base/clock.h"

typedef unsigned long long ull;

static void add_duration(wk_buf *out, const char *key, uint64_t count, uint64_t ns)
{
    bool is_first = wk_str_ends(wk_buf_str(out), WK_STR("{"));
    wk_buf_addf(out, "%s\"%s\":{\"count\":%llu,\"ns\":%llu}", is_first ? "" : ",", key, (ull)count,
                (ull)ns);
}

static void add_compute(wk_buf *out, uint64_t count, const uint64_t *phase_ns)
{
    add_duration(out, "compute_input", count, phase_ns[WK_PHASE_INPUT]);
    add_duration(out, "compute_infer", count, phase_ns[WK_PHASE_INFER]);
    add_duration(out, "compute_output", count, phase_ns[WK_PHASE_OUTPUT]);
}

static void add_totals(wk_buf *out, const wk_totals *totals)
{
    uint64_t last_ns = totals->last_inference_ns;
    uint64_t last_unix_ms = last_ns ? (last_ns + wk_unix_ns() - wk_now_ns()) / WK_MS : 0;
    wk_buf_addf(out, ",\"last_inference\":%llu,\"inference_count\":%llu,\"execution_count\":%llu",
                (ull)last_unix_ms, (ull)totals->inferences, (ull)totals->executions);
    uint64_t failures = 0;
    for (int reason = 0; reason < WK_FAILURE_COUNT; reason++)
        failures += totals->failures[reason];

    wk_buf_add_text(out, ",\"inference_stats\":{");
    add_duration(out, "success", totals->successes, totals->phase_ns[WK_PHASE_REQUEST]);
    add_duration(out, "fail", failures, totals->failure_ns);
    add_duration(out, "queue", totals->successes, totals->phase_ns[WK_PHASE_QUEUE]);
    add_compute(out, totals->successes, totals->phase_ns);
    add_duration(out, "cache_hit", 0, 0); /* there is no response cache */
    add_duration(out, "cache_miss", 0, 0);
    wk_buf_add_char(out, '}');
}

static void add_model(wk_buf *out, wk_model *model)
{
    wk_stats *stats = &model->stats;
    wk_buf_add_text(out, "{\"name\":");
    wk_buf_add_json_string(out, wk_str_of(model->info.name));
    wk_buf_addf(out, ",\"version\":\"%lld\"", (long long)model->info.version);
    pthread_mutex_lock(&stats->lock);
    add_totals(out, &stats->totals);
    wk_buf_add_text(out, ",\"response_stats\":{},\"batch_stats\":[");
    for (uint32_t i = 0; i < stats->batch_count; i++) {
        const wk_batch_totals *batch = &stats->batches[i];
        wk_buf_addf(out, "%s{\"batch_size\":%llu", i ? "," : "", (ull)batch->batch_size);
        add_compute(out, batch->count, batch->phase_ns);
        wk_buf_add_char(out, '}');
    }
    pthread_mutex_unlock(&stats->lock);
    wk_buf_add_text(out, "],\"memory_usage\":[]}");
}

wk_error *wk_describe_statistics(wk_server *server, const char *name, int64_t version, wk_buf *out)
{
    WK_TRY(wk_server_check_running(server));
    wk_models models;
    wk_error *err = wk_catalog_collect(&server->catalog, *name ? name : NULL, &models);
    size_t listed = 0;
    wk_buf_add_text(out, "{\"model_stats\":[");
    for (size_t i = 0; i < models.count; i++) {
        if (*name && version != WK_ANY_VERSION && models.items[i]->info.version != version)
            continue;
        wk_buf_add_text(out, listed++ ? "," : "");
        add_model(out, models.items[i]);
    }
    wk_buf_add_text(out, "]}");
    if (!err && *name && models.count == 0)
        err = wk_errorf(WK_INVALID_ARG, "requested model '%.*s' is not available",
                        WK_STR_ARG(wk_str_of(name)));
    else if (!err && *name && listed == 0)
        err = wk_errorf(WK_INVALID_ARG, "requested model version is not available for model '%s'",
                        name);
    wk_models_fini(&models);
    return err;
}
