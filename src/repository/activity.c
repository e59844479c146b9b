/* activity.c: the few totals of each model from which a watcher works out rates and percentiles.
 * It is read every second, so a model that has had no request takes no room. */
#include "repository/describe.h"

#include "base/clock.h"

static void add_count(wk_buf *out, const char *lead, uint64_t count)
{
    wk_buf_add_text(out, lead);
    wk_buf_add_u64(out, count);
}

static uint64_t failures_of(const wk_totals *totals)
{
    uint64_t failures = 0;
    for (int reason = 0; reason < WK_FAILURE_COUNT; reason++)
        failures += totals->failures[reason];
    return failures;
}

static void add_distributions(wk_buf *out, const wk_ledger *sum)
{
    const uint64_t *buckets = sum->totals.latencies[WK_PHASE_REQUEST];
    size_t used = WK_LATENCY_BUCKETS;
    while (used && !buckets[used - 1])
        used--;
    wk_buf_add_text(out, ",\"latencies\":[");
    for (size_t i = 0; i < used; i++)
        add_count(out, i ? "," : "", buckets[i]);
    wk_buf_add_text(out, "],\"batches\":[");
    for (uint32_t i = 0; i < sum->batches.count; i++) {
        const wk_batch_totals *batch = (const wk_batch_totals *)sum->batches.rows + i;
        add_count(out, i ? ",[" : "[", batch->batch_size);
        add_count(out, ",", batch->count);
        wk_buf_add_char(out, ']');
    }
    wk_buf_add_char(out, ']');
}

static wk_error *add_model(wk_buf *out, wk_model *model)
{
    wk_totals totals;
    uint64_t pending;
    wk_stats_read_totals(&model->stats, &totals, &pending);
    if (!pending && !totals.successes && !failures_of(&totals))
        return NULL;
    wk_ledger sum = {0};
    wk_error *err = wk_stats_read(&model->stats, &sum);
    wk_buf_add_text(out, wk_str_ends(wk_buf_str(out), WK_STR("[")) ? "{\"name\":" : ",{\"name\":");
    wk_buf_add_json_string(out, wk_str_of(model->info.name));
    if (*model->name_space) {
        wk_buf_add_text(out, ",\"namespace\":");
        wk_buf_add_json_string(out, wk_str_of(model->name_space));
    }
    add_count(out, ",\"version\":\"", (uint64_t)model->info.version);
    add_count(out, "\",\"load_ns\":", model->load_ns);
    add_count(out, ",\"pending\":", pending);
    add_count(out, ",\"successes\":", sum.totals.successes);
    add_count(out, ",\"failures\":", failures_of(&sum.totals));
    add_count(out, ",\"request_ns\":", sum.totals.phase_ns[WK_PHASE_REQUEST]);
    add_count(out, ",\"queue_ns\":", sum.totals.phase_ns[WK_PHASE_QUEUE]);
    add_distributions(out, &sum);
    wk_buf_add_char(out, '}');
    wk_ledger_fini(&sum);
    return err;
}

wk_error *wk_describe_activity(wk_server *server, wk_buf *out)
{
    WK_TRY(wk_server_check_running(server));
    wk_models models;
    wk_error *err = wk_catalog_collect(&server->catalog, NULL, &models);
    add_count(out, "{\"server\":\"", server->started_unix_ns);
    add_count(out, "\",\"clock_ns\":", wk_now_ns());
    add_count(out, ",\"first_bound_ns\":", WK_FIRST_LATENCY_BOUND_NS);
    wk_buf_add_text(out, ",\"models\":[");
    for (size_t i = 0; i < models.count && !err; i++)
        err = add_model(out, models.items[i]);
    wk_buf_add_text(out, "]}");
    wk_models_fini(&models);
    return err;
}
