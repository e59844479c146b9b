/* tally.c: see tally.h. */
#include "perf/tally.h"

static size_t bucket_of(uint64_t ns)
{
    ns = WK_MIN(ns, (UINT64_C(1) << WK_TALLY_RANGE) - 1);
    int shift = 63 - __builtin_clzll(ns | 1U << WK_TALLY_PRECISION) - WK_TALLY_PRECISION;
    return ((size_t)shift << WK_TALLY_PRECISION) + (size_t)(ns >> shift);
}

static uint64_t middle_of(size_t bucket)
{
    size_t shift = WK_MAX(bucket >> WK_TALLY_PRECISION, (size_t)1) - 1;
    return ((uint64_t)(bucket - (shift << WK_TALLY_PRECISION)) << shift) +
           (UINT64_C(1) << shift) / 2;
}

void wk_tally_add(wk_tally *tally, const wk_moments *request)
{
    /* A server may answer before it has the whole request. */
    uint64_t sent_ns = WK_MIN(WK_MAX(request->sent_ns, request->start_ns), request->end_ns);
    uint64_t reply_ns = request->reply_ns ? WK_MAX(request->reply_ns, sent_ns) : request->end_ns;
    uint64_t latency_ns = request->end_ns - request->due_ns;
    uint64_t delay_ns = request->start_ns - request->due_ns;
    tally->shortest_ns = tally->count ? WK_MIN(tally->shortest_ns, latency_ns) : latency_ns;
    tally->longest_ns = WK_MAX(tally->longest_ns, latency_ns);
    tally->count++;
    tally->delayed += delay_ns > WK_TALLY_LATE_NS;
    tally->latency_ns += latency_ns;
    tally->delay_ns += delay_ns;
    tally->send_ns += sent_ns - request->start_ns;
    tally->receive_ns += request->end_ns - reply_ns;
    tally->squares += (double)latency_ns * (double)latency_ns;
    tally->buckets[bucket_of(latency_ns)]++;
}

void wk_tally_merge(wk_tally *tally, const wk_tally *other)
{
    tally->started += other->started;
    tally->slipped_ns = WK_MAX(tally->slipped_ns, other->slipped_ns);
    tally->busy = WK_MAX(tally->busy, other->busy);
    if (!other->count)
        return;
    if (!tally->count || other->shortest_ns < tally->shortest_ns)
        tally->shortest_ns = other->shortest_ns;
    tally->longest_ns = WK_MAX(tally->longest_ns, other->longest_ns);
    tally->count += other->count;
    tally->delayed += other->delayed;
    tally->sequences += other->sequences;
    tally->latency_ns += other->latency_ns;
    tally->delay_ns += other->delay_ns;
    tally->send_ns += other->send_ns;
    tally->receive_ns += other->receive_ns;
    tally->squares += other->squares;
    for (size_t i = bucket_of(other->shortest_ns); i <= bucket_of(other->longest_ns); i++)
        tally->buckets[i] += other->buckets[i];
}

uint64_t wk_tally_percentile(const wk_tally *tally, unsigned percent)
{
    if (!tally->count)
        return 0;
    uint64_t place = (percent * (tally->count - 1) + 50) / 100;
    size_t bucket = bucket_of(tally->shortest_ns);
    for (uint64_t passed = tally->buckets[bucket]; passed <= place;)
        passed += tally->buckets[++bucket];
    return WK_MIN(WK_MAX(middle_of(bucket), tally->shortest_ns), tally->longest_ns);
}
