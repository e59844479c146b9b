/* twins.c: see twins.h. */
#include "onnxruntime/twins.h"

#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#define EXTERNAL_DATA_KEY "location"

void wk_ort_twins_keep_graph(wk_ort_twins *twins, const wk_ort_engine *engine, wk_str onnx)
{
    if (!WHELK_ModelInstanceIsExtra || engine->cpu_budget < 2 || onnx.len > WK_ORT_TWIN_MAX_BYTES ||
        memmem(onnx.ptr, onnx.len, EXTERNAL_DATA_KEY, strlen(EXTERNAL_DATA_KEY)))
        return;
    wk_buf_add_str(&twins->graph, onnx);
    if (twins->graph.failed)
        wk_buf_fini(&twins->graph);
}

void wk_ort_twins_take_options(wk_ort_twins *twins, const wk_ort_engine *engine,
                               OrtSessionOptions *options)
{
    if (twins->graph.len)
        twins->options = options;
    else
        engine->api.ReleaseSessionOptions(options);
}

wk_error *wk_ort_twins_make(wk_ort_twins *twins, const wk_ort_engine *engine, OrtSession **out)
{
    if (!twins->graph.len || !atomic_exchange(&twins->has_lent_original, true))
        return NULL;
    return WK_ORT(engine, CreateSessionFromArray(engine->env, twins->graph.ptr, twins->graph.len,
                                                 twins->options, out));
}

void wk_ort_twins_fini(wk_ort_twins *twins, const wk_ort_engine *engine)
{
    if (twins->options)
        engine->api.ReleaseSessionOptions(twins->options);
    twins->options = NULL;
    wk_buf_fini(&twins->graph);
}
