/* climb.c: see climb.h. The level doubles until it gains nothing or misses the goal, and the gap
 * between a level that meets the goal and one that misses it is then halved a few times. */
#include "tune/climb.h"

#include <math.h>
#include <string.h>

#define WORTHWHILE 1.03 /* a higher level must gain this much, since it costs latency */
#define MOST_HALVINGS 3
#define MOST_DESCENTS 3
#define MOST_IDLE_DOUBLINGS 3
#define REFUSED_NS 1e15

static double blend(double mean, double value, double share)
{
    return pow(mean, 1 - share) * pow(value, share);
}

void wk_tune_curve_put(wk_tune_curve *curve, const wk_tune_point *point)
{
    size_t at = 0;
    while (at < curve->count && curve->levels[at].point.level < point->level)
        at++;
    bool is_new = at == curve->count || curve->levels[at].point.level != point->level;
    if (point->refused || (is_new && curve->count == WK_COUNT_OF(curve->levels)))
        return;
    if (is_new) {
        memmove(&curve->levels[at + 1], &curve->levels[at],
                (curve->count++ - at) * sizeof *curve->levels);
        curve->levels[at].point = *point;
        curve->levels[at].weight = 1;
        return;
    }
    wk_tune_point *mean = &curve->levels[at].point;
    double share = 1.0 / ++curve->levels[at].weight;
    mean->throughput = blend(mean->throughput, point->throughput, share);
    mean->p99_ns = (uint64_t)llround(blend((double)mean->p99_ns, (double)point->p99_ns, share));
    mean->count += point->count;
}

bool wk_tune_meets(const wk_tune_point *point, uint64_t goal_ns)
{
    return point->level && !point->refused && (!goal_ns || point->p99_ns <= goal_ns);
}

static double latency_of(const wk_tune_point *point)
{
    return point->refused || !point->level ? REFUSED_NS : fmax((double)point->p99_ns, 1);
}

double wk_tune_advantage(const wk_tune_point *a, const wk_tune_point *b, uint64_t goal_ns)
{
    if (wk_tune_meets(a, goal_ns) && wk_tune_meets(b, goal_ns))
        return log(a->throughput / b->throughput);
    return log(latency_of(b) / latency_of(a));
}

/* Under a full load, latency is in proportion to the level. */
static uint32_t level_below(const wk_tune_point *missed, uint64_t goal_ns)
{
    double share = missed->refused ? 0.5 : fmin((double)goal_ns / latency_of(missed), 0.75);
    return (uint32_t)fmax(missed->level * share, 1);
}

wk_error *wk_tune_climb_run(const wk_tune_climb *climb, wk_tune_curve *curve, wk_tune_point *best)
{
    const wk_tune_meter *meter = climb->meter;
    wk_tune_window window = climb->window;
    wk_tune_point missed = {0}; /* the lowest that did */
    uint32_t met = 0;           /* the highest level that did */
    unsigned halvings = 0;
    unsigned descents = 0;
    *best = (wk_tune_point){0};
    for (;;) {
        wk_tune_point point;
        WK_TRY(meter->measure(meter->context, climb->slot, &window, climb->deadline_ns, &point));
        wk_tune_curve_put(curve, &point);
        bool meets = wk_tune_meets(&point, climb->goal_ns);
        bool gains = !met || (meets && point.throughput > best->throughput * WORTHWHILE);
        if (gains)
            *best = point;
        if (meets)
            met = point.level;
        else
            missed = point;

        if (!met) {
            if (point.level == 1)
                return NULL;
            window.level = ++descents == MOST_DESCENTS ? 1 : level_below(&point, climb->goal_ns);
        } else if (!missed.level) {
            bool is_flat = met >= climb->capacity || met >= best->level << MOST_IDLE_DOUBLINGS;
            if (met == WK_TUNE_MAX_LEVEL || (!gains && is_flat))
                return NULL;
            window.level = WK_MIN(2 * met, WK_TUNE_MAX_LEVEL);
        } else {
            bool promises = missed.refused || missed.throughput > best->throughput * WORTHWHILE;
            if (!promises || missed.level - met < 2 || halvings++ == MOST_HALVINGS)
                return NULL;
            window.level = (met + missed.level) / 2;
        }
    }
}
