/* json_numbers.h: reads the bulk of a numeric tensor's JSON, in a portable and a vector version.
 *
 * An item is opening brackets, a number that fits the type, closing brackets, and a comma, with
 * white space anywhere between. A run takes items and never fails: it stops before whatever is not
 * one, such as the last value or a mistake, and the caller goes on from there. Thread: any. */
#pragma once

#include "base/element.h"
#include "frontend/number.h"

typedef struct {
    const char *start; /* nothing outside start to end is read */
    const char *at;
    const char *end;
    wk_type type;
    char *data; /* elements from count to capacity may be scribbled on */
    uint64_t count;
    uint64_t capacity;
    size_t depth; /* of the arrays that are open; an item leaves at least one */
    size_t max_depth;
} wk_json_run;

/* Takes items with the best version for this processor. All versions give the same result. */
void wk_json_run_take(wk_json_run *run);

/* Both take items until count reaches `limit`, at most the capacity, and say whether it did. The
 * second needs wk_lanes_usable(). */
bool wk_json_run_portable(wk_json_run *run, uint64_t limit);
bool wk_json_run_vector(wk_json_run *run, uint64_t limit);

/* Takes the number at `at`, which is before end, as element `index`. Returns where it ends, or NULL
 * if there is none or it does not fit the type. */
const char *wk_json_store_number(const char *at, const char *end, wk_type type, char *data,
                                 uint64_t index);
