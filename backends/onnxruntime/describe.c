/* describe.c: reads the names, types and shapes of a session's inputs and outputs. */
#include "onnxruntime/session.h"

/* The engine keeps three lists, each behind three calls of the same form. */
typedef struct {
    OrtStatus *(*name)(const OrtSession *, size_t, OrtAllocator *, char **);
    OrtStatus *(*type)(const OrtSession *, size_t, OrtTypeInfo **);
    size_t count;
    bool has_default;
} tensor_list;

static wk_error *read_tensor_type(const wk_ort_engine *engine, const OrtTypeInfo *type,
                                  wk_arena *arena, wk_graph_tensor *tensor)
{
    const OrtTensorTypeAndShapeInfo *info = NULL;
    wk_ort_enum element_type = 0;
    WK_TRY(WK_ORT(engine, CastTypeInfoToTensorInfo(type, &info)));
    WK_TRY(WK_ORT(engine, GetTensorElementType(info, &element_type)));
    tensor->type = wk_ort_wire_type(element_type);
    tensor->foreign = "of an element type that the protocol lacks";

    WK_TRY(WK_ORT(engine, GetDimensionsCount(info, &tensor->rank)));
    tensor->dims = wk_arena_array(arena, tensor->rank, sizeof *tensor->dims);
    if (!tensor->dims)
        return wk_error_no_memory();
    WK_TRY(WK_ORT(engine, GetDimensions(info, tensor->dims, tensor->rank)));
    for (size_t i = 0; i < tensor->rank; i++)
        if (tensor->dims[i] <= 0) /* a config has no way to say 0 */
            tensor->dims[i] = -1;
    /* An older engine cannot tell a tensor without a shape from a scalar. */
    tensor->any_rank = tensor->rank == 0 && engine->api.TensorTypeAndShape_HasShape &&
                       !engine->api.TensorTypeAndShape_HasShape(info);
    return NULL;
}

/* Takes type. */
static wk_error *read_type(const wk_ort_engine *engine, OrtTypeInfo *type, wk_arena *arena,
                           wk_graph_tensor *tensor)
{
    wk_ort_enum kind = 0;
    wk_error *err = WK_ORT(engine, GetOnnxTypeFromTypeInfo(type, &kind));
    if (!err && kind == WK_ORT_TENSOR) {
        err = read_tensor_type(engine, type, arena, tensor);
    } else if (!err && kind == WK_ORT_OPTIONAL) {
        const OrtOptionalTypeInfo *optional = NULL;
        OrtTypeInfo *contained = NULL;
        tensor->optional = true;
        err = WK_ORT(engine, CastTypeInfoToOptionalTypeInfo(type, &optional));
        if (!err)
            err = WK_ORT(engine, GetOptionalContainedTypeInfo(optional, &contained));
        if (!err)
            err = read_type(engine, contained, arena, tensor);
    } else {
        tensor->foreign = kind == WK_ORT_SEQUENCE ? "a sequence"
                          : kind == WK_ORT_MAP    ? "a map"
                                                  : "not a dense tensor";
    }
    engine->api.ReleaseTypeInfo(type);
    return err;
}

static wk_error *read_list(const wk_ort_session *session, const tensor_list *list, wk_arena *arena,
                           wk_graph_side *side)
{
    const wk_ort_engine *engine = session->engine;
    for (size_t i = 0; i < list->count; i++) {
        wk_graph_tensor *tensor = &side->tensors[side->count++];
        tensor->optional = tensor->has_default = list->has_default;

        char *name = NULL;
        WK_TRY(wk_ort_check(engine, list->name(session->handle, i, engine->allocator, &name)));
        tensor->name = wk_arena_text(arena, wk_str_of(name));
        WK_TRY(WK_ORT(engine, AllocatorFree(engine->allocator, name)));
        if (!tensor->name)
            return wk_error_no_memory();

        OrtTypeInfo *type = NULL;
        WK_TRY(wk_ort_check(engine, list->type(session->handle, i, &type)));
        WK_TRY(read_type(engine, type, arena, tensor));
    }
    return NULL;
}

wk_error *wk_ort_session_describe(const wk_ort_session *session, wk_graph *graph)
{
    const wk_ort_engine *engine = session->engine;
    const wk_ort_api *api = &engine->api;
    tensor_list inputs = {.name = api->SessionGetInputName, .type = api->SessionGetInputTypeInfo};
    tensor_list outputs = {.name = api->SessionGetOutputName,
                           .type = api->SessionGetOutputTypeInfo};
    tensor_list weights = {.name = api->SessionGetOverridableInitializerName,
                           .type = api->SessionGetOverridableInitializerTypeInfo,
                           .has_default = true};
    WK_TRY(WK_ORT(engine, SessionGetInputCount(session->handle, &inputs.count)));
    WK_TRY(WK_ORT(engine, SessionGetOutputCount(session->handle, &outputs.count)));
    WK_TRY(WK_ORT(engine, SessionGetOverridableInitializerCount(session->handle, &weights.count)));

    wk_arena *arena = &graph->arena;
    graph->inputs.tensors =
        wk_arena_array(arena, inputs.count + weights.count, sizeof(wk_graph_tensor));
    graph->outputs.tensors = wk_arena_array(arena, outputs.count, sizeof(wk_graph_tensor));
    if (!graph->inputs.tensors || !graph->outputs.tensors)
        return wk_error_no_memory();
    WK_TRY(read_list(session, &inputs, arena, &graph->inputs));
    WK_TRY(read_list(session, &weights, arena, &graph->inputs));
    WK_TRY(read_list(session, &outputs, arena, &graph->outputs));
    wk_graph_sort(&graph->inputs);
    wk_graph_sort(&graph->outputs);
    return NULL;
}

static wk_error *find_memory(const wk_ort_session *session, const char *output,
                             const OrtMemoryInfo **memories, size_t count, const char **kind)
{
    const wk_ort_engine *engine = session->engine;
    WK_TRY(WK_ORT(engine, SessionGetMemoryInfoForOutputs(session->handle, memories, count)));
    for (size_t i = 0; i < count; i++) {
        char *name = NULL;
        WK_TRY(WK_ORT(engine, SessionGetOutputName(session->handle, i, engine->allocator, &name)));
        bool is_it = strcmp(name, output) == 0;
        WK_TRY(WK_ORT(engine, AllocatorFree(engine->allocator, name)));
        if (is_it && memories[i])
            return WK_ORT(engine, MemoryInfoGetName(memories[i], kind));
    }
    return NULL;
}

wk_error *wk_ort_session_makes_on_gpu(const wk_ort_session *session, const char *output, bool *out)
{
    *out = false;
    if (!session->engine->api.SessionGetMemoryInfoForOutputs)
        return NULL;
    size_t count = 0;
    WK_TRY(WK_ORT(session->engine, SessionGetOutputCount(session->handle, &count)));
    const OrtMemoryInfo **memories = (const OrtMemoryInfo **)calloc(count + 1, sizeof(void *));
    if (!memories)
        return wk_error_no_memory();
    const char *kind = "";
    wk_error_free(find_memory(session, output, memories, count, &kind)); /* it only costs a copy */
    free((void *)memories);
    *out = strcmp(kind, WK_ORT_GPU_MEMORY) == 0;
    return NULL;
}
