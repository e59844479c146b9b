/* kv_cache.c: a backend that publishes TensorRT-LLM's metric of cache blocks, and runs nothing.
 * Of its 400 blocks of 64 tokens, 100 are used. */
#include <stdlib.h>

#include "triton/core/tritonbackend.h"

#define KIND_COUNT 3

static const struct {
    const char *kind;
    double value;
} blocks[KIND_COUNT] = {{"max", 400}, {"used", 100}, {"tokens_per", 64}};

static TRITONSERVER_MetricFamily *family;
static TRITONSERVER_Metric *metrics[KIND_COUNT];

static void must(TRITONSERVER_Error *error)
{
    if (error)
        abort();
}

TRITONSERVER_Error *TRITONBACKEND_Initialize(TRITONBACKEND_Backend *backend)
{
    (void)backend;
    must(TRITONSERVER_MetricFamilyNew(&family, TRITONSERVER_METRIC_KIND_GAUGE,
                                      "nv_trt_llm_kv_cache_block_metrics", "Blocks of the cache"));
    for (size_t i = 0; i < KIND_COUNT; i++) {
        const TRITONSERVER_Parameter *label = TRITONSERVER_ParameterNew(
            "kv_cache_block_type", TRITONSERVER_PARAMETER_STRING, blocks[i].kind);
        must(TRITONSERVER_MetricNew(&metrics[i], family, &label, 1));
        TRITONSERVER_ParameterDelete((TRITONSERVER_Parameter *)label);
        must(TRITONSERVER_MetricSet(metrics[i], blocks[i].value));
    }
    return NULL;
}

TRITONSERVER_Error *TRITONBACKEND_Finalize(TRITONBACKEND_Backend *backend)
{
    (void)backend;
    for (size_t i = 0; i < KIND_COUNT; i++)
        must(TRITONSERVER_MetricDelete(metrics[i]));
    return TRITONSERVER_MetricFamilyDelete(family);
}

TRITONSERVER_Error *TRITONBACKEND_ModelInstanceExecute(TRITONBACKEND_ModelInstance *instance,
                                                       TRITONBACKEND_Request **requests,
                                                       const uint32_t count)
{
    (void)instance, (void)requests, (void)count;
    return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_UNSUPPORTED, "kv_cache runs nothing");
}
