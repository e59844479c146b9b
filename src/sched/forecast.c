/* forecast.c: see forecast.h. */
#include "sched/forecast.h"

#define REMEMBERED_RUNS 512
#define AVERAGED_SAMPLES 8U
#define SAMPLES_TO_PROVE 3U
#define MOST_GROWTH 1.5F
#define LONGEST_NS 1e15F

static unsigned class_of(uint64_t bytes)
{
    if (bytes < 4)
        return (unsigned)bytes;
    unsigned top = 63 - (unsigned)__builtin_clzll(bytes);
    return WK_MIN(4 * (top - 1) + (unsigned)(bytes >> (top - 2) & 3), WK_FORECAST_CLASSES - 1);
}

static bool is_known(const wk_forecast *forecast, const wk_forecast_class *class)
{
    return class->samples && forecast->runs - class->last_run < REMEMBERED_RUNS;
}

void wk_forecast_record(wk_forecast *forecast, uint64_t bytes, uint64_t duration_ns)
{
    bytes = WK_MAX(bytes, 1);
    wk_forecast_class *class = &forecast->classes[class_of(bytes)];
    float sample_ns = (float)WK_MAX(duration_ns, 1);
    /* A model's first run is often many times slower than the rest. */
    if (!is_known(forecast, class) || (class->samples == 1 && sample_ns < class->mean_ns / 2))
        *class = (wk_forecast_class){.bytes = (float)bytes, .mean_ns = sample_ns};
    class->last_run = ++forecast->runs;
    class->samples = WK_MIN(class->samples + 1, AVERAGED_SAMPLES);

    float weight = sample_ns < class->mean_ns / 2 ? 0.5F : 1 / (float)class->samples;
    /* One pre-emption must not count for more than a few slow runs. */
    float error_ns = WK_MIN(sample_ns - class->mean_ns, 2 * class->mean_ns);
    class->bytes += weight * ((float)bytes - class->bytes);
    class->mean_ns += weight * error_ns;
    class->spread_ns += weight * ((error_ns < 0 ? -error_ns : error_ns) - class->spread_ns);
}

static bool is_proved(const wk_forecast_class *class)
{
    return class->samples >= SAMPLES_TO_PROVE && class->spread_ns <= class->mean_ns / 2;
}

/* The nearest known class from that of `bytes` on, in the direction of `step`, on that side. */
static const wk_forecast_class *neighbour(const wk_forecast *forecast, uint64_t bytes, int step,
                                          bool may_guess)
{
    float size = (float)bytes;
    for (unsigned at = class_of(bytes); at < WK_FORECAST_CLASSES; at += (unsigned)step) {
        const wk_forecast_class *class = &forecast->classes[at];
        if (is_known(forecast, class) && (may_guess || is_proved(class)) &&
            (step < 0 ? class->bytes <= size : class->bytes > size))
            return class;
    }
    return NULL;
}

static wk_estimate estimate(float mean_ns, float spread_ns)
{
    return (wk_estimate){(uint64_t)WK_MIN(mean_ns, LONGEST_NS),
                         (uint64_t)WK_MIN(spread_ns, LONGEST_NS)};
}

static wk_estimate scaled(const wk_forecast_class *class, float factor)
{
    return estimate(class->mean_ns * factor, class->spread_ns * factor);
}

static wk_estimate guess(const wk_forecast *forecast, uint64_t bytes)
{
    float size = (float)bytes;
    const wk_forecast_class *below = neighbour(forecast, bytes, -1, true);
    if (below && below->bytes == size)
        return scaled(below, 1);
    const wk_forecast_class *above = neighbour(forecast, bytes, 1, true);
    if (!below)
        return above ? scaled(above, size / above->bytes) : (wk_estimate){0};
    /* A little less than in proportion, or a larger batch would never get its chance. */
    float ratio = size / below->bytes;
    if (!above)
        return scaled(below, ratio < 2 ? (1 + ratio) / 2 : 0.75F * ratio);
    float share = (size - below->bytes) / (above->bytes - below->bytes);
    return estimate(below->mean_ns + share * (above->mean_ns - below->mean_ns),
                    below->spread_ns + share * (above->spread_ns - below->spread_ns));
}

wk_estimate wk_forecast_of(const wk_forecast *forecast, uint64_t bytes, bool may_guess)
{
    bytes = WK_MAX(bytes, 1);
    wk_estimate guessed = guess(forecast, bytes);
    if (may_guess)
        return guessed;
    const wk_forecast_class *proof = neighbour(forecast, bytes, -1, false);
    const wk_forecast_class *above =
        proof && proof->bytes == (float)bytes ? NULL : neighbour(forecast, bytes, 1, false);
    proof = above ? above : proof;
    if (!proof)
        return (wk_estimate){0};
    wk_estimate most = scaled(proof, above ? 1 : MOST_GROWTH);
    return guessed.mean_ns < most.mean_ns ? guessed : most;
}
