/* identity.h: a backend that answers INPUTn with a copy of it, as OUTPUTn.
 * It is the worked example of docs/backends.md, and so uses only the public API and jansson. */
#pragma once

#include "triton/core/tritonbackend.h"

#include <jansson.h>
#include <stdatomic.h>

/* NULL is success. Whoever gets an error returns it, or reports and deletes it. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        TRITONSERVER_Error *tried_ = (call);                                                       \
        if (tried_)                                                                                \
            return tried_;                                                                         \
    } while (0)

#define MAX_RANK 32

typedef struct {
    const char *input; /* both borrowed from the config */
    const char *output;

    /* Of the zeros that answer an optional input that is left out. Without the batch. */
    TRITONSERVER_DataType type;
    int64_t dims[MAX_RANK];
    uint32_t rank;
} identity_pair;

/* The model's state. Its instances share it, and may execute at the same time. */
typedef struct {
    json_t *config;
    bool batches;
    identity_pair *pairs;
    size_t pair_count;
    TRITONSERVER_Metric *input_bytes; /* NULL if the server has no custom metrics */
    atomic_uint instance_count;

    /* From the config's parameters. */
    long execute_delay_ms;
    long delay_multiplier;
    long creation_delay_s;
    bool traces;
    long nested_spans;
    long spans_per_event;
} identity_model;

/* An instance's state. Only one execution uses it at a time. */
typedef struct {
    const identity_model *model;
    uint64_t delay_ms;
} identity_instance;

/* Checks model->config, and fills in what follows from it. */
TRITONSERVER_Error *identity_read_config(identity_model *model);

TRITONSERVER_Error *identity_error(TRITONSERVER_Error_Code code, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Logs and deletes an error that there is nobody to return to. Accepts NULL. */
void identity_warn(TRITONSERVER_Error *error);

void identity_sleep(uint64_t duration_ms);
