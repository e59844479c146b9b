/* tally.h: what the client saw in a stretch of time. Its size is fixed: latencies are counted in
 * buckets that are 0.2% wide. A zeroed tally is empty. Not thread-safe. */
#pragma once

#include "base/defs.h"

#define WK_TALLY_PRECISION 9 /* bits of a latency that are kept, after its highest */
#define WK_TALLY_RANGE 44    /* bits of nanoseconds, nearly five hours */
#define WK_TALLY_BUCKETS ((WK_TALLY_RANGE - WK_TALLY_PRECISION + 1) << WK_TALLY_PRECISION)

/* A request that starts later than this after it was due counts as delayed. */
#define WK_TALLY_LATE_NS 1000000

/* The moments of one request. Its latency runs from the first to the last. */
typedef struct {
    uint64_t due_ns;
    uint64_t start_ns;
    uint64_t sent_ns;
    uint64_t reply_ns;
    uint64_t end_ns;
} wk_moments;

typedef struct {
    uint64_t duration_ns;
    uint64_t started;
    uint64_t count; /* of requests that ended; all below is of those */
    uint64_t delayed;
    uint64_t sequences;
    uint64_t latency_ns;
    uint64_t delay_ns;
    uint64_t send_ns;
    uint64_t receive_ns;
    double squares; /* of the latencies */
    uint64_t shortest_ns;
    uint64_t longest_ns;
    uint64_t slipped_ns; /* by how much more the sending is behind its schedule than before */
    double busy;         /* the share of the time that the busiest thread was running */
    uint64_t buckets[WK_TALLY_BUCKETS];
} wk_tally;

void wk_tally_add(wk_tally *tally, const wk_moments *request);

/* Adds all but the duration, since `other` may be of the same time or of a later one. */
void wk_tally_merge(wk_tally *tally, const wk_tally *other);

/* The latency at place round(percent / 100 * (count - 1)), within 0.1%. 0 if there is none. */
uint64_t wk_tally_percentile(const wk_tally *tally, unsigned percent);
