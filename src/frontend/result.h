/* result.h: one response of a model, checked and ready for a protocol to write.
 * A result does not depend on its call, and may outlive it. It pins its model until it is freed
 * or unpinned. */
#pragma once

#include "base/arena.h"
#include "base/tensor.h"
#include "frontend/parameter.h"
#include "frontend/status.h"
#include "shm/shm.h"
#include "trace/tracer.h"

/* How the caller wants an output. */
typedef struct {
    uint64_t classes;   /* if not 0, this many of the highest values, as BYTES */
    bool lists_classes; /* as wk_classes instead */
    bool binary;        /* for HTTP: after the JSON rather than in it */

    /* The call's, for an output in shared memory. */
    bool is_in_place; /* the model writes it there itself */
    const wk_shm_span *shared;
} wk_output_options;

typedef struct {
    size_t index;
    double value;
    const char *label; /* may be NULL */
} wk_class;

/* For each item of a batch, its highest values first. */
typedef struct {
    wk_class *items;
    size_t rows;
    size_t per_row;
} wk_classes;

/* Type, shape and data agree: data holds exactly `count` whole elements. */
typedef struct {
    wk_str name;
    wk_type type;
    const int64_t *shape;
    size_t rank;
    uint64_t count;
    wk_str data; /* where the model left it, so a large one can be written without a copy */
    bool binary;

    /* If not NULL, the data went there and is empty here. A holder may only compare it with NULL.
     */
    const wk_shm_span *shared;
    size_t shared_size;        /* how much did */
    const wk_classes *classes; /* if not NULL, these stand for the data, which is empty */
    void *buffer;              /* the allocator's, or NULL */
} wk_output;

/* Everything here is borrowed until wk_result_free. */
typedef struct wk_result {
    bool final;      /* no result of this call follows */
    bool empty;      /* a bare final flag: only the id and the model are set */
    wk_error *error; /* if set, there are no parameters and no outputs */
    wk_str id;
    wk_str model_name;
    int64_t model_version;
    wk_parameter *parameters;
    size_t parameter_count;
    wk_output *outputs;
    size_t output_count;
    wk_arena arena;         /* the holder may use it too */
    struct wk_result *next; /* for the holder to queue results with */
    wk_sample *sample;      /* if the call is traced */
    TRITONSERVER_InferenceResponse *response;
    size_t weight;
    bool is_unpinned;
} wk_result;

/* Thread: any. Accepts NULL. */
void wk_result_free(wk_result *result);

/* For a result whose outputs will wait for their reader, who could otherwise keep a model from
 * unloading. Only their data and the arena stay valid. */
void wk_result_unpin(wk_result *result);

/* ---- For call.c ---- */

typedef struct wk_wanted_output {
    struct wk_wanted_output *next;
    wk_str name;
    wk_output_options options;
} wk_wanted_output;

typedef struct {
    wk_wanted_output *named;
    wk_output_options others;
    bool batched; /* the first dimension of every output is the batch */
} wk_wanted;

/* Thread: any. */
wk_output_options wk_wanted_options(const wk_wanted *wanted, wk_str name);

/* Thread: any. About how much memory a result holds that has its response but has not been read. */
size_t wk_result_weigh(const wk_result *result);

/* Counts the outputs against the budget until they are freed. Large ones may be refused if others
 * have used it up: the result then has none. One result alone may exceed the budget. */
WK_NODISCARD wk_error *wk_result_charge(wk_result *result, bool may_refuse);

/* Thread: any. A result with nothing set, or NULL without memory. */
wk_result *wk_result_new(void);

/* Sets the parameters and outputs from result->response, or else returns the model's error or what
 * is wrong with the response. */
WK_NODISCARD wk_error *wk_result_read(wk_result *result, const wk_wanted *wanted);
