/* requests.h: every request that a run sends, put together and encoded before it starts, and the
 * shared memory that holds their tensors. Thread: not a loop's. Loops may read them afterwards. */
#pragma once

#include "perf/data.h"
#include "perf/model.h"
#include "perf/region.h"

typedef struct {
    size_t first; /* request */
    size_t count;
} wk_perf_stream;

/* Start with a zeroed one. */
typedef struct {
    wk_inference *items;
    size_t count;
    wk_perf_stream *streams; /* for a model with sequences */
    size_t stream_count;
    uint32_t sequence_length; /* on average; 0 if a sequence is its stream once through */
    bool uses_output_room;
    size_t slot_count; /* an item's wanted_spans has this many sets; 0 without shared memory */

    wk_perf_region region;
} wk_perf_requests;

/* Borrows the data's arena. After a failure too, wk_perf_requests_fini cleans up. */
WK_NODISCARD wk_error *wk_perf_requests_init(wk_perf_requests *requests, wk_client *client,
                                             const wk_perf_model *model, const wk_perf_data *data);

/* Unregisters the shared memory, which is all that can fail. */
WK_NODISCARD wk_error *wk_perf_requests_fini(wk_perf_requests *requests, wk_client *client);
