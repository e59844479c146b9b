/* search.c: see search.h. From the best config so far, the leader, it tries one move after another,
 * and repeats one that gains. The luckiest of many measurements flatters its config, so the verdict
 * rests only on fresh ones: rounds in which the leader and the present config take turns. */
#include "tune/search.h"

#include "base/clock.h"

#include <math.h>

#define MARGIN 0.04879 /* log(1.05): a smaller gain is not worth a change */
#define FEWEST_ROUNDS 3U
#define USUAL_ROUNDS 5U
#define WINDOW_ANSWERS 100U

typedef struct {
    const wk_tune_wishes *wishes;
    const wk_tune_meter *meter;
    const wk_tune_observer *observer;
    wk_tune_outcome *out;
    wk_tune_window window;
    uint64_t end_ns;
    uint64_t load_ns;  /* what the present config took to load and answer, */
    uint64_t climb_ns; /* and for a climb that began near its end */
} search;

static uint64_t now_ns(const search *s)
{
    return s->meter->now_ns(s->meter->context);
}

static void notify(const search *s, wk_tune_event event)
{
    s->observer->notice(s->observer->context, event, s->out);
}

static double advantage(const search *s, const wk_tune_point *a, const wk_tune_point *b)
{
    return wk_tune_advantage(a, b, s->wishes->goal_ns);
}

static void close_slot(const search *s, unsigned slot)
{
    s->meter->close(s->meter->context, slot, s->end_ns);
}

static wk_error *climb(const search *s, unsigned slot, wk_tune_trial *trial, uint32_t level,
                       uint64_t deadline_ns, wk_tune_point *best)
{
    wk_tune_climb task = {.meter = s->meter,
                          .slot = slot,
                          .window = s->window,
                          .capacity = wk_knobs_capacity(&s->out->space, &trial->knobs),
                          .goal_ns = s->wishes->goal_ns,
                          .deadline_ns = deadline_ns};
    task.window.level = WK_MIN(WK_MAX(level, 1U), WK_TUNE_MAX_LEVEL);
    return wk_tune_climb_run(&task, &trial->curve, best);
}

/* Frees an error that only says that time is up, and returns any other. */
static wk_error *unless_cut_short(const search *s, wk_error *err)
{
    if (!err || (err->code != WK_TUNE_INTERRUPTED && err->code != WK_TUNE_OVERDUE))
        return err;
    s->out->is_interrupted |= err->code == WK_TUNE_INTERRUPTED;
    wk_error_free(err);
    return NULL;
}

/* Full batches for all, or as many requests as the leader's pace would answer within the goal
 * and within a window. */
static uint32_t first_level(const search *s, const wk_knobs *knobs)
{
    const wk_tune_outcome *out = s->out;
    double level = wk_knobs_capacity(&out->space, knobs);
    double rate = out->trials[out->leader].best.throughput / out->space.rows;
    uint64_t goal_ns = s->wishes->goal_ns ? s->wishes->goal_ns : WK_NEVER;
    return (uint32_t)fmin(level, rate * (double)WK_MIN(goal_ns, s->window.most_ns) / WK_SECOND);
}

/* ---- The present config ---- */

/* A quarter of a lone request's time and a tenth of the goal at most, as 1, 2 or 5 and zeros. */
static uint64_t delay_to_try(const search *s, const wk_tune_curve *curve)
{
    double lone_us =
        curve->count ? 1e6 * s->out->space.rows / curve->levels[0].point.throughput : 0;
    double us = lone_us / 4;
    if (s->wishes->goal_ns)
        us = fmin(us, (double)s->wishes->goal_ns / WK_US / 10);
    if (us < 50) /* no thread wakes so soon */
        return 0;
    double power = pow(10, floor(log10(us)));
    return (uint64_t)(power * (us >= 5 * power ? 5 : us >= 2 * power ? 2 : 1));
}

static wk_error *measure_present(search *s)
{
    wk_tune_outcome *out = s->out;
    wk_tune_trial *trial = &out->trials[0];
    uint64_t start_ns = now_ns(s);
    WK_TRY(s->meter->begin(s->meter->context, s->end_ns, &out->space));
    s->load_ns = now_ns(s) - start_ns;
    trial->knobs = trial->origin = out->space.present;
    out->trial_count = 1;
    notify(s, WK_TUNE_TRIAL_BEGAN);

    wk_error *err = climb(s, 0, trial, 1, s->end_ns, &trial->best);
    if (!trial->best.level)
        return err;
    wk_tune_point again = {0};
    bool met = wk_tune_meets(&trial->best, s->wishes->goal_ns);
    start_ns = now_ns(s);
    if (!err) /* with a queue delay it may be quicker under load than it was alone */
        err = climb(s, 0, trial,
                    met ? trial->best.level : wk_knobs_capacity(&out->space, &trial->knobs),
                    s->end_ns, &again);
    s->climb_ns = now_ns(s) - start_ns;
    if (!err && advantage(s, &again, &trial->best) > 0)
        trial->best = again;
    WK_TRY(unless_cut_short(s, err));
    out->space.delay_us = delay_to_try(s, &trial->curve);
    notify(s, WK_TUNE_TRIAL_ENDED);
    return NULL;
}

/* ---- Other configs ---- */

static bool is_worth_trying(const search *s, const wk_knobs *knobs)
{
    const wk_tune_outcome *out = s->out;
    for (const wk_tune_trial *old = out->trials; old < out->trials + out->trial_count; old++)
        if (wk_knobs_equal(knobs, &old->knobs) ||
            (old->error && wk_knobs_repeat(knobs, &old->origin, &old->knobs)))
            return false;
    const wk_tune_trial *leader = &out->trials[out->leader];
    bool fills_batch = (uint64_t)leader->best.level * out->space.rows >= leader->knobs.batch;
    return fills_batch || knobs->batch <= leader->knobs.batch;
}

/* One that seems to lead is measured again, and the worse result counts. */
static wk_error *measure_trial(const search *s, wk_tune_trial *trial, uint64_t deadline_ns)
{
    const wk_tune_point *to_beat = &s->out->trials[s->out->leader].best;
    WK_TRY(s->meter->open(s->meter->context, 0, &trial->knobs, deadline_ns));
    WK_TRY(climb(s, 0, trial, first_level(s, &trial->knobs), deadline_ns, &trial->best));
    if (advantage(s, &trial->best, to_beat) <= MARGIN)
        return NULL;
    wk_tune_point again;
    WK_TRY(climb(s, 0, trial, trial->best.level, deadline_ns, &again));
    if (advantage(s, &again, &trial->best) < 0)
        trial->best = again;
    return NULL;
}

/* Returns whether it now leads. One that hangs gets only a share of the time. */
static bool try_config(const search *s, const wk_knobs *knobs, uint64_t until_ns)
{
    wk_tune_outcome *out = s->out;
    const wk_tune_trial *leader = &out->trials[out->leader];
    wk_tune_trial *trial = &out->trials[out->trial_count++];
    *trial = (wk_tune_trial){.knobs = *knobs, .origin = leader->knobs};
    notify(s, WK_TUNE_TRIAL_BEGAN);
    uint64_t share_ns = WK_MAX(s->wishes->budget_ns / 4, 4 * (s->load_ns + s->climb_ns));
    uint64_t deadline_ns = now_ns(s) + share_ns;
    trial->error = measure_trial(s, trial, WK_MIN(deadline_ns, until_ns));
    close_slot(s, 0);
    out->is_interrupted |= trial->error && trial->error->code == WK_TUNE_INTERRUPTED;
    if (trial->best.level)
        trial->error = unless_cut_short(s, trial->error);
    bool leads = !trial->error && advantage(s, &trial->best, &leader->best) > MARGIN;
    if (leads)
        out->leader = out->trial_count - 1;
    notify(s, WK_TUNE_TRIAL_ENDED);
    return leads;
}

static void explore(const search *s)
{
    wk_tune_outcome *out = s->out;
    uint64_t budget_ns = s->wishes->budget_ns;
    uint64_t rounds_ns = 2 * (s->load_ns + (FEWEST_ROUNDS + 1) * s->climb_ns);
    uint64_t kept_ns = WK_MIN(WK_MAX(rounds_ns, budget_ns / 3), budget_ns / 2);
    size_t count = wk_knobs_move_count();
    for (size_t move = 0, idle = 0; idle < count;) {
        wk_knobs knobs = wk_knobs_move(&out->space, &out->trials[out->leader].knobs, move);
        /* While nothing leads there is nothing to confirm, but for what the next trial finds. */
        uint64_t until_ns = s->end_ns - (out->leader ? kept_ns : kept_ns / 2);
        bool is_new = is_worth_trying(s, &knobs);
        if (is_new && (out->is_interrupted || out->trial_count >= s->wishes->max_trials ||
                       now_ns(s) + s->load_ns + s->climb_ns > until_ns))
            return;
        bool leads = is_new && try_config(s, &knobs, until_ns);
        idle = leads ? 0 : idle + 1;
        move = leads ? move : (move + 1) % count;
    }
    out->is_exhausted = true;
}

/* ---- The verdict ---- */

static void judge(const search *s)
{
    /* Student's t at 99%, one-sided, by the number of rounds. It is strict because the question is
     * asked again after each round. */
    static const double factors[WK_TUNE_MAX_ROUNDS + 1] = {0,     0,     31.82, 6.965, 4.541,
                                                           3.747, 3.365, 3.143, 2.998, 2.896};
    wk_tune_outcome *out = s->out;
    double count = (double)out->round_count;
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < out->round_count; i++) {
        double gain = advantage(s, &out->rounds[i][1], &out->rounds[i][0]);
        sum += gain;
        squares += gain * gain;
    }
    out->gain = sum / count;
    if (out->round_count < FEWEST_ROUNDS)
        return;
    double variance = fmax(squares - sum * sum / count, 0) / (count - 1);
    out->noise = fmax(factors[out->round_count] * sqrt(variance / count), MARGIN);
    out->verdict = out->gain > out->noise ? WK_TUNE_CONFIRMED : WK_TUNE_WITHIN_NOISE;
}

/* Of an even number, the worse of the two in the middle. */
static void take_median(const search *s, unsigned side, wk_tune_trial *trial)
{
    const wk_tune_outcome *out = s->out;
    wk_tune_point sorted[WK_TUNE_MAX_ROUNDS] = {0};
    for (size_t i = 0; i < out->round_count; i++) {
        size_t at = i;
        for (; at && advantage(s, &sorted[at - 1], &out->rounds[i][side]) > 0; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = out->rounds[i][side];
    }
    trial->best = sorted[(out->round_count - 1) / 2];
}

/* Two loads of one config differ too, so each round has its own, unless loads are slow. Who goes
 * first alternates, so that a drift favours neither. *side is the one that was at work last. */
static wk_error *play_round(const search *s, bool is_open[2], unsigned *side)
{
    wk_tune_outcome *out = s->out;
    for (unsigned turn = 0; turn < 2; turn++) {
        *side = turn ^ (out->round_count & 1);
        wk_tune_trial *trial = &out->trials[*side ? out->leader : 0];
        if (!is_open[*side])
            WK_TRY(s->meter->open(s->meter->context, *side, &trial->knobs, s->end_ns));
        is_open[*side] = true;
        WK_TRY(climb(s, *side, trial, trial->best.level, s->end_ns,
                     &out->rounds[out->round_count][*side]));
        if (s->load_ns < s->window.least_ns) {
            close_slot(s, *side);
            is_open[*side] = false;
        }
    }
    out->round_count++;
    return NULL;
}

/* The leader's climbs began near its best level. The chart also wants the lighter loads. */
static wk_error *complete_curve(const search *s, bool is_open)
{
    wk_tune_trial *trial = &s->out->trials[s->out->leader];
    wk_tune_window window = s->window;
    uint32_t lowest = trial->curve.count ? trial->curve.levels[0].point.level : 0;
    if (lowest > 1 && !is_open)
        WK_TRY(s->meter->open(s->meter->context, 1, &trial->knobs, s->end_ns));
    for (window.level = 1; window.level < lowest; window.level *= 2) {
        wk_tune_point point;
        WK_TRY(s->meter->measure(s->meter->context, 1, &window, s->end_ns, &point));
        wk_tune_curve_put(&trial->curve, &point);
    }
    return NULL;
}

static bool needs_round(const wk_tune_outcome *out)
{
    if (out->round_count < USUAL_ROUNDS)
        return out->round_count < FEWEST_ROUNDS || out->gain > 0;
    return out->round_count < WK_TUNE_MAX_ROUNDS && out->verdict == WK_TUNE_WITHIN_NOISE &&
           out->gain > MARGIN;
}

/* Returns the leader's own failure. */
static wk_error *confirm(const search *s, wk_error **of_present)
{
    wk_tune_outcome *out = s->out;
    bool is_open[2] = {false, false};
    unsigned side = 0;
    wk_error *err = NULL;
    out->verdict = WK_TUNE_UNCONFIRMED;
    while (!err && !out->is_interrupted && needs_round(out)) {
        notify(s, WK_TUNE_ROUND_BEGAN);
        err = play_round(s, is_open, &side);
        if (!err) {
            judge(s);
            notify(s, WK_TUNE_ROUND_ENDED);
        }
    }
    if (!err && out->verdict == WK_TUNE_CONFIRMED) {
        side = 1;
        err = complete_curve(s, is_open[1]);
    }
    close_slot(s, 0);
    close_slot(s, 1);
    err = unless_cut_short(s, err);
    if (!err && out->round_count >= FEWEST_ROUNDS) {
        take_median(s, 0, &out->trials[0]);
        take_median(s, 1, &out->trials[out->leader]);
    }
    *of_present = side ? NULL : err;
    return side ? err : NULL;
}

/* A leader that fails in its re-runs gives way to the best of the rest. */
static wk_error *settle(const search *s)
{
    wk_tune_outcome *out = s->out;
    while (out->leader) {
        wk_error *of_present;
        out->trials[out->leader].error = confirm(s, &of_present);
        if (!out->trials[out->leader].error)
            return wk_error_wrap(of_present, "the present config failed when it was run again");
        notify(s, WK_TUNE_TRIAL_FELL);
        out->verdict = WK_TUNE_NONE_BETTER;
        out->leader = out->round_count = 0;
        for (size_t i = 1; i < out->trial_count; i++)
            if (!out->trials[i].error &&
                advantage(s, &out->trials[i].best, &out->trials[out->leader].best) > MARGIN)
                out->leader = i;
    }
    return NULL;
}

wk_error *wk_tune_search(const wk_tune_wishes *wishes, const wk_tune_meter *meter,
                         const wk_tune_observer *observer, wk_tune_outcome *out)
{
    search s = {.wishes = wishes, .meter = meter, .observer = observer, .out = out};
    s.end_ns = now_ns(&s) + wishes->budget_ns;
    s.window = (wk_tune_window){
        .count = WINDOW_ANSWERS,
        .least_ns = wishes->window_ns ? wishes->window_ns : wishes->budget_ns / 400,
        .most_ns = wishes->window_ns ? wishes->window_ns : wishes->budget_ns / 100,
    };
    wk_error *err = measure_present(&s);
    close_slot(&s, 0);
    WK_TRY(err);
    explore(&s);
    return settle(&s);
}

size_t wk_tune_advice(const wk_tune_outcome *outcome)
{
    bool is_taken = outcome->verdict == WK_TUNE_CONFIRMED ||
                    (outcome->verdict == WK_TUNE_UNCONFIRMED && outcome->is_interrupted);
    return is_taken ? outcome->leader : 0;
}

void wk_tune_outcome_fini(wk_tune_outcome *outcome)
{
    for (size_t i = 0; i < outcome->trial_count; i++)
        wk_error_free(outcome->trials[i].error);
}
