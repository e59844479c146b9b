/* rows.c: the steps that pick cells and rearrange lists. A position below zero stands for none. */
#include "nvtabular/step.h"

#include <math.h>

#define AHEAD 16

static void copy_cell(const wk_nvt_column *from, size_t index, void *cells, size_t place)
{
    if (from->kind == WK_NVT_TEXT)
        ((wk_str *)cells)[place] = from->texts[index];
    else if (from->kind == WK_NVT_REAL)
        ((double *)cells)[place] = from->reals[index];
    else
        ((int64_t *)cells)[place] = from->ints[index];
}

/* The second argument or, where the first is not 0, the third, which may be one cell for all. */
static wk_error *choose(const wk_nvt_step *step, wk_nvt_run *run, const wk_nvt_column *in,
                        wk_nvt_column *out)
{
    (void)step;
    bool is_single = in[2].count == 1;
    if (in[1].count != in->count || (!is_single && in[2].count != in->count))
        return wk_nvt_misfit();
    void *cells = wk_nvt_fill(run, out, in->count);
    if (!cells)
        return wk_error_no_memory();
    for (size_t i = 0; i < in->count; i++)
        copy_cell(in->ints[i] ? &in[2] : &in[1], in->ints[i] && is_single ? 0 : i, cells, i);
    return NULL;
}

/* The second argument's cells at the first one's positions. None gives a null, or the integer x. */
static wk_error *pick(const wk_nvt_step *step, wk_nvt_run *run, const wk_nvt_column *in,
                      wk_nvt_column *out)
{
    static const wk_str no_text = {0};
    static const double no_real = NAN;
    wk_nvt_column none = {.kind = out->kind, .ints = &step->x.whole};
    if (out->kind != WK_NVT_INT)
        none.cells = out->kind == WK_NVT_TEXT ? (const void *)&no_text : &no_real;
    size_t cell_size = out->kind == WK_NVT_TEXT ? sizeof(wk_str) : sizeof(wk_nvt_number);
    void *cells = wk_nvt_fill(run, out, in->count);
    if (!cells)
        return wk_error_no_memory();
    for (size_t i = 0; i < in->count; i++) {
        if (i + AHEAD < in->count && (uint64_t)in->ints[i + AHEAD] < in[1].count)
            __builtin_prefetch((const char *)in[1].cells + (size_t)in->ints[i + AHEAD] * cell_size);
        if (in->ints[i] >= (int64_t)in[1].count)
            return wk_nvt_misfit();
        copy_cell(in->ints[i] < 0 ? &none : &in[1], (size_t)WK_MAX(in->ints[i], 0), cells, i);
    }
    return NULL;
}

/* One position of two, of which the second is below x. */
static wk_error *pair(const wk_nvt_step *step, wk_nvt_run *run, const wk_nvt_column *in,
                      wk_nvt_column *out)
{
    if (in[1].count != in->count)
        return wk_nvt_misfit();
    int64_t *cells = wk_nvt_fill(run, out, in->count);
    if (!cells)
        return wk_error_no_memory();
    for (size_t i = 0; i < in->count; i++) {
        uint64_t both = (uint64_t)in->ints[i] * (uint64_t)step->x.whole + (uint64_t)in[1].ints[i];
        cells[i] = in->ints[i] < 0 || in[1].ints[i] < 0 ? -1 : (int64_t)both;
    }
    return NULL;
}

/* The offsets of the lists at some positions. None gives an empty list. */
static wk_error *pick_offsets(const wk_nvt_step *step, wk_nvt_run *run, const wk_nvt_column *in,
                              wk_nvt_column *out)
{
    (void)step;
    int64_t *cells = wk_nvt_fill(run, out, in->count + 1);
    if (!cells)
        return wk_error_no_memory();
    cells[0] = 0;
    for (size_t i = 0; i < in->count; i++) {
        int64_t at = in->ints[i];
        if (at >= (int64_t)in[1].count - 1)
            return wk_nvt_misfit();
        int64_t length = at < 0 ? 0 : in[1].ints[at + 1] - in[1].ints[at];
        if (length > INT32_MAX - cells[i])
            return wk_errorf(WK_INVALID_ARG, "the join gives over %d values; send fewer rows",
                             INT32_MAX);
        cells[i + 1] = cells[i] + length;
    }
    return NULL;
}

/* The positions of those lists' values. The third argument is what pick_offsets gave. */
static wk_error *pick_members(const wk_nvt_step *step, wk_nvt_run *run, const wk_nvt_column *in,
                              wk_nvt_column *out)
{
    (void)step;
    const int64_t *picked = in[2].ints;
    if (in[2].count != in->count + 1)
        return wk_nvt_misfit();
    int64_t *cells = wk_nvt_fill(run, out, (size_t)picked[in->count]);
    if (!cells)
        return wk_error_no_memory();
    for (size_t i = 0; i < in->count; i++) {
        uint64_t at = (uint64_t)in->ints[i];
        uint64_t next = at < in[1].count ? (uint64_t)in[1].ints[at] : 0;
        for (int64_t j = picked[i]; j < picked[i + 1]; j++)
            cells[j] = (int64_t)next++;
    }
    return NULL;
}

/* For each value, the position of its list. */
static wk_error *owners(const wk_nvt_step *step, wk_nvt_run *run, const wk_nvt_column *in,
                        wk_nvt_column *out)
{
    (void)step;
    int64_t *cells = wk_nvt_fill(run, out, (size_t)in->ints[in->count - 1]);
    if (!cells)
        return wk_error_no_memory();
    for (size_t i = 0; i + 1 < in->count; i++)
        for (int64_t j = in->ints[i]; j < in->ints[i + 1]; j++)
            cells[j] = (int64_t)i;
    return NULL;
}

static wk_error *lengths(const wk_nvt_step *step, wk_nvt_run *run, const wk_nvt_column *in,
                         wk_nvt_column *out)
{
    (void)step;
    int64_t *cells = wk_nvt_fill(run, out, in->count - 1);
    if (!cells)
        return wk_error_no_memory();
    for (size_t i = 0; i < out->count; i++)
        cells[i] = in->ints[i + 1] - in->ints[i];
    return NULL;
}

/* The offsets of x lists of one value for each cell. */
static wk_error *one_each(const wk_nvt_step *step, wk_nvt_run *run, const wk_nvt_column *in,
                          wk_nvt_column *out)
{
    int64_t *cells = wk_nvt_fill(run, out, in->count * (uint16_t)step->x.whole + 1);
    if (!cells)
        return wk_error_no_memory();
    for (size_t i = 0; i < out->count; i++)
        cells[i] = (int64_t)i;
    return NULL;
}

const wk_nvt_operation wk_nvt_row_operations[] = {
    {.name = "choose", .takes = "i**", .gives = '*', .function = choose},
    {.name = "pick", .takes = "i*", .gives = '*', .function = pick},
    {.name = "pair", .takes = "ii", .gives = 'i', .function = pair},
    {.name = "pick_offsets", .takes = "io", .gives = 'o', .function = pick_offsets},
    {.name = "pick_members", .takes = "ioo", .gives = 'i', .function = pick_members},
    {.name = "owners", .takes = "o", .gives = 'i', .function = owners},
    {.name = "lengths", .takes = "o", .gives = 'i', .function = lengths},
    {.name = "one_each", .takes = ".", .gives = 'o', .function = one_each},
    {0},
};
