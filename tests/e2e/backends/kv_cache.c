/* kv_cache.c: a backend that publishes TensorRT-LLM's metric of cache blocks, and runs nothing.
 * Of its 400 blocks of 64 tokens, 100 are used. */
#include <stdlib.h>

#include "plugin.h"
#include "triton/core/tritonbackend.h"

#define KIND_COUNT 3

static const struct {
    const char *kind;
    double value;
} blocks[KIND_COUNT] = {{"max", 400}, {"used", 100}, {"tokens_per", 64}};

typedef struct {
    TRITONSERVER_MetricFamily *family;
    TRITONSERVER_Metric *metrics[KIND_COUNT];
} published;

TRITONSERVER_Error *TRITONBACKEND_Initialize(TRITONBACKEND_Backend *backend)
{
    published *self = malloc(sizeof *self);
    if (!self)
        abort();
    must(TRITONSERVER_MetricFamilyNew(&self->family, TRITONSERVER_METRIC_KIND_GAUGE,
                                      "nv_trt_llm_kv_cache_block_metrics", "Blocks of the cache"));
    for (size_t i = 0; i < KIND_COUNT; i++) {
        const TRITONSERVER_Parameter *label = TRITONSERVER_ParameterNew(
            "kv_cache_block_type", TRITONSERVER_PARAMETER_STRING, blocks[i].kind);
        must(TRITONSERVER_MetricNew(&self->metrics[i], self->family, &label, 1));
        TRITONSERVER_ParameterDelete((TRITONSERVER_Parameter *)label);
        must(TRITONSERVER_MetricSet(self->metrics[i], blocks[i].value));
    }
    return TRITONBACKEND_BackendSetState(backend, self);
}

TRITONSERVER_Error *TRITONBACKEND_Finalize(TRITONBACKEND_Backend *backend)
{
    void *state;
    must(TRITONBACKEND_BackendState(backend, &state));
    published *self = state;
    for (size_t i = 0; i < KIND_COUNT; i++)
        must(TRITONSERVER_MetricDelete(self->metrics[i]));
    must(TRITONSERVER_MetricFamilyDelete(self->family));
    free(self);
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance *instance,
                                                       TRITONBACKEND_Request **requests,
                                                       const uint32_t count)
{
    (void)instance, (void)requests, (void)count;
    return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_UNSUPPORTED, "kv_cache runs nothing");
}
