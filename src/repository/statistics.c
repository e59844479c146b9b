/* statistics.c: models' statistics as Triton's JSON, and by the batch size of their requests. */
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

static uint64_t last_unix_ms(const wk_totals *totals)
{
    uint64_t last_ns = totals->last_inference_ns;
    return last_ns ? (last_ns + wk_unix_ns() - wk_now_ns()) / WK_MS : 0;
}

static void add_totals(wk_buf *out, const wk_totals *totals)
{
    wk_buf_addf(out, ",\"last_inference\":%llu,\"inference_count\":%llu,\"execution_count\":%llu",
                (ull)last_unix_ms(totals), (ull)totals->inferences, (ull)totals->executions);
    uint64_t failures = 0;
    for (int reason = 0; reason < WK_FAILURE_COUNT; reason++)
        failures += totals->failures[reason];

    wk_buf_add_text(out, ",\"inference_stats\":{");
    add_duration(out, "success", totals->successes, totals->phase_ns[WK_PHASE_REQUEST]);
    add_duration(out, "fail", failures, totals->failure_ns);
    add_duration(out, "queue", totals->successes, totals->phase_ns[WK_PHASE_QUEUE]);
    add_compute(out, totals->successes - totals->hits, totals->phase_ns);
    add_duration(out, "cache_hit", totals->hits, totals->phase_ns[WK_PHASE_HIT]);
    add_duration(out, "cache_miss", totals->misses, totals->phase_ns[WK_PHASE_MISS]);
    wk_buf_add_char(out, '}');
}

static void add_responses(wk_buf *out, const wk_stats *stats)
{
    static const char *const outcomes[] = {[WK_OUTCOME_SUCCESS] = "success",
                                           [WK_OUTCOME_FAIL] = "fail",
                                           [WK_OUTCOME_EMPTY] = "empty_response",
                                           [WK_OUTCOME_CANCEL] = "cancel"};
    for (uint32_t i = 0; i < stats->response_count; i++) {
        const wk_response_totals *totals = &stats->responses[i];
        wk_buf_addf(out, "%s\"%u\":{", i ? "," : "", i);
        add_duration(out, "compute_infer", totals->infer.count, totals->infer.ns);
        add_duration(out, "compute_output", totals->output.count, totals->output.ns);
        for (int at = 0; at < WK_OUTCOME_COUNT; at++)
            add_duration(out, outcomes[at], totals->outcomes[at].count, totals->outcomes[at].ns);
        wk_buf_add_char(out, '}');
    }
}

/* One sum for each kind of memory and device, in the place of its first term. */
static void add_memory(wk_buf *out, const wk_stats *stats)
{
    for (uint32_t i = 0; i < stats->memory_count; i++) {
        const wk_memory *place = &stats->memory[i].memory;
        uint64_t size = 0;
        bool is_first = true;
        for (uint32_t at = 0; at < stats->memory_count; at++) {
            const wk_memory *term = &stats->memory[at].memory;
            if (term->type == place->type && term->type_id == place->type_id) {
                size += term->size;
                is_first &= at >= i;
            }
        }
        if (is_first)
            wk_buf_addf(out, "%s{\"type\":\"%s\",\"id\":%lld,\"byte_size\":%llu}", i ? "," : "",
                        wk_memory_type_name(place->type), (long long)place->type_id, (ull)size);
    }
}

static void add_model(wk_buf *out, wk_model *model, const wk_ledger *sum)
{
    wk_stats *stats = &model->stats;
    wk_buf_add_text(out, "{\"name\":");
    wk_buf_add_json_string(out, wk_str_of(model->info.name));
    wk_buf_addf(out, ",\"version\":\"%lld\"", (long long)model->info.version);
    add_totals(out, &sum->totals);
    pthread_mutex_lock(&stats->lock);
    wk_buf_add_text(out, ",\"response_stats\":{");
    add_responses(out, stats);
    wk_buf_add_text(out, "},\"batch_stats\":[");
    for (uint32_t i = 0; i < sum->batches.count; i++) {
        const wk_batch_totals *batch = (const wk_batch_totals *)sum->batches.rows + i;
        wk_buf_addf(out, "%s{\"batch_size\":%llu", i ? "," : "", (ull)batch->batch_size);
        add_compute(out, batch->count, batch->phase_ns);
        wk_buf_add_char(out, '}');
    }
    wk_buf_add_text(out, "],\"memory_usage\":[");
    add_memory(out, stats);
    pthread_mutex_unlock(&stats->lock);
    wk_buf_add_text(out, "]}");
}

wk_error *wk_describe_statistics(wk_server *server, const char *name, int64_t version, wk_buf *out)
{
    WK_TRY(wk_server_check_running(server));
    wk_models models;
    wk_error *err = wk_catalog_collect(&server->catalog, *name ? name : NULL, &models);
    size_t listed = 0;
    wk_buf_add_text(out, "{\"model_stats\":[");
    for (size_t i = 0; i < models.count && !err; i++) {
        if (*name && version != WK_ANY_VERSION && models.items[i]->info.version != version)
            continue;
        wk_buf_add_text(out, listed++ ? "," : "");
        wk_ledger sum = {0};
        err = wk_stats_read(&models.items[i]->stats, &sum);
        add_model(out, models.items[i], &sum);
        wk_ledger_fini(&sum);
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

static void add_if_counted(wk_buf *out, const char *key, wk_duration duration)
{
    bool is_first = wk_str_ends(wk_buf_str(out), WK_STR("{"));
    if (duration.count)
        wk_buf_addf(out, "%s\"%s\":{\"count\":%llu,\"total_time_ns\":%llu}", is_first ? "" : ",",
                    key, (ull)duration.count, (ull)duration.ns);
}

wk_error *wk_describe_requests(wk_server *server, const char *name, int64_t version, wk_buf *out)
{
    wk_model *model;
    WK_TRY(wk_server_find(server, name, version, &model));
    wk_ledger sum = {0};
    wk_error *err = wk_stats_read(&model->stats, &sum);
    wk_buf_addf(out,
                "{\"model_execution_count\":%llu,\"model_inference_count\":%llu,"
                "\"last_inference_timestamp_milliseconds\":%llu,\"infer_stats\":{",
                (ull)sum.totals.executions, (ull)sum.totals.inferences,
                (ull)last_unix_ms(&sum.totals));
    for (uint32_t i = 0; i < sum.requests.count; i++) {
        const wk_request_totals *sized = (const wk_request_totals *)sum.requests.rows + i;
        wk_buf_addf(out, "%s\"%llu\":{", i ? "," : "", (ull)sized->batch_size);
        add_if_counted(out, "success", sized->success);
        add_if_counted(out, "failed", sized->failure);
        add_if_counted(out, "compute", sized->compute);
        add_if_counted(out, "queue", (wk_duration){sized->success.count, sized->queue_ns});
        wk_buf_add_char(out, '}');
    }
    wk_buf_add_text(out, "}}");
    wk_ledger_fini(&sum);
    wk_model_unref(model);
    return err;
}
