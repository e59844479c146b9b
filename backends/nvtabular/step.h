/* step.h: a plan is a row of steps. Each makes one whole column, from the columns of earlier ones.
 * A step relies on the kinds of its arguments, which are checked at load, and checks all else. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/tensor.h"

#include "triton/core/tritonbackend.h"

#define WK_NVT_MAX_ARGUMENTS 3

/* The letters are those of an operation's signature. */
typedef enum {
    WK_NVT_INT = 'i',     /* int64_t */
    WK_NVT_REAL = 'r',    /* double; a null is NaN */
    WK_NVT_TEXT = 't',    /* wk_str; a null has no pointer */
    WK_NVT_OFFSETS = 'o', /* int64_t; the first is 0, and none is below the one before */
} wk_nvt_kind;

typedef struct {
    wk_nvt_kind kind;
    size_t count;
    union {
        const void *cells;
        const int64_t *ints;
        const double *reals;
        const wk_str *texts;
    };
} wk_nvt_column;

typedef union {
    int64_t whole;
    double real;
} wk_nvt_number;

/* One request's run. */
typedef struct {
    TRITONBACKEND_Request *request;
    wk_arena arena;
    size_t taken; /* bytes, from the arena */
} wk_nvt_run;

typedef struct wk_nvt_step wk_nvt_step;

/* `out` has its kind. Its cells are borrowed from the run, the request or the plan. */
typedef wk_error *wk_nvt_function(const wk_nvt_step *step, wk_nvt_run *run, const wk_nvt_column *in,
                                  wk_nvt_column *out);

/* The same for a step that cannot fail and makes one number of each cell of its first argument. */
typedef void wk_nvt_mapping(const wk_nvt_step *step, const wk_nvt_column *in, wk_nvt_number *out);

typedef struct {
    const char *name;
    const char *takes; /* a kind for each argument, or '.' for any, or '*' for one same kind */
    char gives;        /* a kind, or '*' for that one, or '?' for the kind of the step's type */
    wk_nvt_function *function;
    wk_nvt_mapping *mapping; /* in place of the function */
} wk_nvt_operation;

struct wk_nvt_step {
    const wk_nvt_operation *operation; /* NULL for a constant */
    uint32_t arguments[WK_NVT_MAX_ARGUMENTS];
    wk_nvt_column constant; /* of any other step, only the kind */
    wk_type type;
    wk_nvt_number x, y, z;
    const char *names[2]; /* of tensors */
    wk_str table;
};

/* Each of these tables ends with a row that has no name. */
extern const wk_nvt_operation wk_nvt_input_operations[];
extern const wk_nvt_operation wk_nvt_number_operations[];
extern const wk_nvt_operation wk_nvt_lookup_operations[];
extern const wk_nvt_operation wk_nvt_hash_operations[];
extern const wk_nvt_operation wk_nvt_row_operations[];

static inline wk_nvt_kind wk_nvt_kind_of(wk_type type)
{
    if (type == WK_TYPE_BYTES)
        return WK_NVT_TEXT;
    return type == WK_TYPE_FP32 || type == WK_TYPE_FP64 ? WK_NVT_REAL : WK_NVT_INT;
}

/* Whether a column can be read from and written as a tensor of this type. */
static inline bool wk_nvt_has_type(wk_type type)
{
    return type != WK_TYPE_INVALID && type != WK_TYPE_FP16 && type != WK_TYPE_BF16;
}

bool wk_nvt_are_offsets(const wk_nvt_column *column);

/* NULL without memory. */
static inline void *wk_nvt_take(wk_nvt_run *run, size_t size)
{
    run->taken += size + WK_ARENA_ALIGNMENT;
    return wk_arena_alloc(&run->arena, size);
}

/* Gives a column `count` cells and returns them for writing. NULL without memory. */
static inline void *wk_nvt_fill(wk_nvt_run *run, wk_nvt_column *column, size_t count)
{
    size_t size = column->kind == WK_NVT_TEXT ? sizeof(wk_str) : sizeof(wk_nvt_number);
    void *cells = count <= INT32_MAX ? wk_nvt_take(run, count * size) : NULL;
    column->cells = cells;
    column->count = count;
    return cells;
}

/* For what only a plan that is not the compiler's could ask. */
WK_NODISCARD static inline wk_error *wk_nvt_misfit(void)
{
    return wk_errorf(WK_INTERNAL, "the columns of the workflow's plan do not fit together");
}

/* The last stage of SplitMix64. */
static inline uint64_t wk_nvt_mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9U;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EBU;
    return value ^ (value >> 31);
}
