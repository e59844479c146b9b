/* engine_double.c: a stand-in for onnxruntime-gpu, around the real CPU engine that DOUBLE_ENGINE
 * names. It adds the CUDA and TensorRT providers, which print their options, and runs a binding
 * with the driver's double: a tensor that is said to be on a GPU must be on the session's, and
 * aligned. Every output is made on the GPU, unless its name starts with HOST_. */
#include "double.h"

#include <onnxruntime_c_api.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

#define MAX_TENSORS 16
#define MAX_RANK 8
#define MAX_NOTES 256

#define TRY(call)                                                                                  \
    do {                                                                                           \
        OrtStatus *tried_ = (call);                                                                \
        if (tried_)                                                                                \
            return tried_;                                                                         \
    } while (0)

typedef struct {
    char text[1024];
    int gpu;
} provider;

typedef struct {
    const char *name;
    OrtValue *given; /* the caller's; or NULL */
    bool is_for_gpu;
    OrtValue *result;
} slot;

struct OrtIoBinding {
    slot inputs[MAX_TENSORS];
    slot outputs[MAX_TENSORS];
    size_t input_count;
    size_t output_count;
};

static const OrtApi *real;
static OrtApi ours;
static const OrtApiBase *real_base;
static OrtMemoryInfo *host;
static OrtMemoryInfo *any_gpu;

/* The GPU of options and of sessions, and the memory of the values that were made here. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    const void *object;
    wk_cu_address fact;
} notes[MAX_NOTES];

static void note(const void *object, wk_cu_address fact)
{
    pthread_mutex_lock(&lock);
    size_t at = 0;
    while (notes[at].object)
        if (++at == MAX_NOTES)
            abort();
    notes[at].object = object;
    notes[at].fact = fact;
    pthread_mutex_unlock(&lock);
}

static bool recall(const void *object, bool forget, wk_cu_address *fact)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; object && i < MAX_NOTES && !found; i++) {
        found = notes[i].object == object;
        *fact = notes[i].fact;
        if (found && forget)
            notes[i].object = NULL;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static OrtStatus *refuse(const char *why)
{
    return real->CreateStatus(ORT_INVALID_ARGUMENT, why);
}

static void enter(int gpu)
{
    struct CUctx_st *context;
    if (cuDevicePrimaryCtxRetain(&context, gpu) || cuCtxPushCurrent_v2(context))
        abort();
}

static void leave(void)
{
    struct CUctx_st *context;
    (void)cuCtxPopCurrent_v2(&context);
}

/* ---- Providers. Both kinds of options are one struct here. ---- */

static OrtStatus *create_provider(provider **out)
{
    *out = calloc(1, sizeof **out);
    return NULL;
}

static OrtStatus *update_provider(provider *self, const char *const *keys,
                                  const char *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strstr(keys[i], "unknown"))
            return refuse("Unknown provider option");
        if (strcmp(keys[i], "device_id") == 0)
            self->gpu = (int)strtol(values[i], NULL, 10);
        size_t used = strlen(self->text);
        (void)snprintf(self->text + used, sizeof self->text - used, " %s=%s", keys[i], values[i]);
    }
    return NULL;
}

static OrtStatus *append_cuda(OrtSessionOptions *options, const provider *self)
{
    (void)fprintf(stderr, "engine double: cuda%s\n", self->text);
    note(options, (wk_cu_address)self->gpu);
    return NULL;
}

static OrtStatus *append_tensorrt(OrtSessionOptions *options, const provider *self)
{
    wk_cu_address gpu;
    (void)fprintf(stderr, "engine double: tensorrt%s\n", self->text);
    return recall(options, false, &gpu) ? refuse("CUDA came first, and takes every node") : NULL;
}

static void release_options(OrtSessionOptions *options)
{
    wk_cu_address gpu;
    recall(options, true, &gpu);
    real->ReleaseSessionOptions(options);
}

static OrtStatus *inherit(OrtStatus *status, const OrtSessionOptions *options, OrtSession **made)
{
    wk_cu_address gpu;
    if (!status && recall(options, false, &gpu))
        note(*made, gpu);
    return status;
}

static OrtStatus *create_session(const OrtEnv *env, const char *path,
                                 const OrtSessionOptions *options, OrtSession **out)
{
    return inherit(real->CreateSession(env, path, options, out), options, out);
}

static OrtStatus *create_session_from(const OrtEnv *env, const void *data, size_t size,
                                      const OrtSessionOptions *options, OrtSession **out)
{
    return inherit(real->CreateSessionFromArray(env, data, size, options, out), options, out);
}

static void release_session(OrtSession *session)
{
    wk_cu_address gpu;
    recall(session, true, &gpu);
    real->ReleaseSession(session);
}

/* ---- Values ---- */

typedef struct {
    ONNXTensorElementDataType type;
    int64_t dims[MAX_RANK];
    size_t rank;
    size_t size;
    void *data;
    const OrtMemoryInfo *memory;
} tensor;

static OrtStatus *is_on_gpu(const OrtMemoryInfo *memory, bool *out)
{
    const char *name;
    TRY(real->MemoryInfoGetName(memory, &name));
    *out = strcmp(name, "Cuda") == 0;
    return NULL;
}

static OrtStatus *describe(OrtValue *value, tensor *out)
{
    const int64_t *dims;
    TRY(real->GetTensorElementTypeAndShapeDataReference(value, &out->type, &dims, &out->rank));
    for (size_t i = 0; i < out->rank; i++)
        out->dims[i] = dims[i];
    TRY(real->GetTensorSizeInBytes(value, &out->size));
    TRY(real->GetTensorMemoryInfo(value, &out->memory));
    return real->GetTensorMutableData(value, &out->data);
}

static OrtStatus *wrap(const tensor *like, const OrtMemoryInfo *memory, void *data, OrtValue **out)
{
    return real->CreateTensorWithDataAsOrtValue(memory, data, like->size, like->dims, like->rank,
                                                like->type, out);
}

/* A value for the real engine: the given one, or a new one over where its bytes really are. */
static OrtStatus *for_host(OrtValue *given, int gpu, OrtValue **out)
{
    const OrtMemoryInfo *memory;
    bool on_gpu;
    *out = given;
    TRY(real->GetTensorMemoryInfo(given, &memory));
    TRY(is_on_gpu(memory, &on_gpu));
    if (!on_gpu)
        return NULL;
    tensor found;
    int said;
    TRY(describe(given, &found));
    TRY(real->MemoryInfoGetId(memory, &said));
    if ((uintptr_t)found.data % 256)
        return refuse("misaligned address");
    void *bytes = said == gpu ? double_reach(gpu, found.data, found.size) : NULL;
    return bytes ? wrap(&found, host, bytes, out) : refuse("a tensor is not on the session's GPU");
}

/* Replaces the real engine's result with a copy on the GPU. */
static OrtStatus *move_to_gpu(OrtValue **value, int gpu)
{
    tensor made;
    TRY(describe(*value, &made));
    if (made.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
        return refuse("strings cannot be on a GPU");
    wk_cu_address address;
    enter(gpu);
    if (cuMemAlloc_v2(&address, made.size + 1))
        abort();
    leave();
    void *data = (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    if (made.size)
        memcpy(double_reach(gpu, data, made.size), made.data, made.size);
    real->ReleaseValue(*value);
    OrtMemoryInfo *memory;
    TRY(real->CreateMemoryInfo("Cuda", OrtDeviceAllocator, gpu, OrtMemTypeDefault, &memory));
    TRY(wrap(&made, memory, data, value));
    real->ReleaseMemoryInfo(memory);
    note(*value, address);
    return NULL;
}

static void release_value(OrtValue *value)
{
    wk_cu_address address;
    if (recall(value, true, &address)) {
        enter(0);
        (void)cuMemFree_v2(address);
        leave();
    }
    real->ReleaseValue(value);
}

/* ---- Bindings. As in the real one, what is bound stays until it is cleared. ---- */

static OrtStatus *create_binding(OrtSession *session, OrtIoBinding **out)
{
    (void)session;
    *out = calloc(1, sizeof **out);
    return NULL;
}

static OrtStatus *add_slot(slot *slots, size_t *count, slot added)
{
    for (size_t i = 0; i < *count; i++)
        if (strcmp(slots[i].name, added.name) == 0)
            return refuse("a tensor of the last run is still bound");
    if (*count == MAX_TENSORS)
        abort();
    slots[(*count)++] = added;
    return NULL;
}

static OrtStatus *bind_input(OrtIoBinding *self, const char *name, const OrtValue *value)
{
    return add_slot(self->inputs, &self->input_count, (slot){name, (OrtValue *)value, false, NULL});
}

static bool is_made_on_gpu(const char *name)
{
    return strncmp(name, "HOST_", 5) != 0;
}

static OrtStatus *locate_outputs(const OrtSession *session, const OrtMemoryInfo **out, size_t count)
{
    OrtAllocator *allocator;
    TRY(real->GetAllocatorWithDefaultOptions(&allocator));
    for (size_t i = 0; i < count; i++) {
        char *name;
        TRY(real->SessionGetOutputName(session, i, allocator, &name));
        out[i] = is_made_on_gpu(name) ? any_gpu : host;
        allocator->Free(allocator, name);
    }
    return NULL;
}

/* The real one would copy from the other device, and not look whether the value has room. */
static OrtStatus *bind_output(OrtIoBinding *self, const char *name, const OrtValue *value)
{
    const OrtMemoryInfo *memory;
    bool on_gpu;
    TRY(real->GetTensorMemoryInfo(value, &memory));
    TRY(is_on_gpu(memory, &on_gpu));
    if (on_gpu != is_made_on_gpu(name))
        abort();
    return add_slot(self->outputs, &self->output_count,
                    (slot){name, (OrtValue *)value, false, NULL});
}

static OrtStatus *bind_to_device(OrtIoBinding *self, const char *name, const OrtMemoryInfo *memory)
{
    slot added = {.name = name};
    TRY(is_on_gpu(memory, &added.is_for_gpu));
    return add_slot(self->outputs, &self->output_count, added);
}

static void clear_inputs(OrtIoBinding *self)
{
    self->input_count = 0;
}

static void clear_outputs(OrtIoBinding *self)
{
    while (self->output_count)
        release_value(self->outputs[--self->output_count].result);
}

static OrtStatus *run_bound(OrtSession *session, const OrtRunOptions *options,
                            const OrtIoBinding *binding)
{
    OrtIoBinding *self = (OrtIoBinding *)binding;
    wk_cu_address gpu;
    if (!recall(session, false, &gpu))
        return refuse("the session has no CUDA provider");
    size_t fed = self->input_count;
    size_t count = fed + self->output_count;
    const char *names[2 * MAX_TENSORS];
    OrtValue *values[2 * MAX_TENSORS] = {0};
    OrtStatus *status = NULL;
    for (size_t i = 0; i < count; i++) {
        const slot *at = i < fed ? &self->inputs[i] : &self->outputs[i - fed];
        names[i] = at->name;
        if (at->given && !status)
            status = for_host(at->given, (int)gpu, &values[i]);
    }
    if (!status)
        status = real->Run(session, options, names, (const OrtValue *const *)values, fed,
                           names + fed, count - fed, values + fed);
    for (size_t i = 0; i < count; i++) {
        slot *at = i < fed ? &self->inputs[i] : &self->outputs[i - fed];
        if (at->given && values[i] != at->given)
            real->ReleaseValue(values[i]);
        else if (!at->given)
            at->result = values[i];
        if (!status && at->is_for_gpu)
            status = move_to_gpu(&at->result, (int)gpu);
    }
    return status;
}

static OrtStatus *get_outputs(const OrtIoBinding *binding, OrtAllocator *allocator, OrtValue ***out,
                              size_t *count)
{
    OrtIoBinding *self = (OrtIoBinding *)binding;
    *count = self->output_count;
    *out = (OrtValue **)allocator->Alloc(allocator, *count * sizeof(OrtValue *));
    for (size_t i = 0; i < *count; i++) {
        slot *at = &self->outputs[i];
        tensor given;
        (*out)[i] = at->result;
        at->result = NULL;
        if (at->given) {
            TRY(describe(at->given, &given));
            TRY(wrap(&given, given.memory, given.data, &(*out)[i]));
        }
    }
    return NULL;
}

#define REPLACE(member, function) ours.member = (__typeof__(ours.member))(void (*)(void))(function)

static const OrtApi *get_api(uint32_t version)
{
    if (real)
        return &ours;
    if (version != ORT_API_VERSION || !(real = real_base->GetApi(version)) ||
        real->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host) ||
        real->CreateMemoryInfo("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault, &any_gpu))
        abort();
    ours = *real;
    REPLACE(CreateCUDAProviderOptions, create_provider);
    REPLACE(CreateTensorRTProviderOptions, create_provider);
    REPLACE(UpdateCUDAProviderOptions, update_provider);
    REPLACE(UpdateTensorRTProviderOptions, update_provider);
    REPLACE(ReleaseCUDAProviderOptions, free);
    REPLACE(ReleaseTensorRTProviderOptions, free);
    REPLACE(SessionOptionsAppendExecutionProvider_CUDA_V2, append_cuda);
    REPLACE(SessionOptionsAppendExecutionProvider_TensorRT_V2, append_tensorrt);
    REPLACE(ReleaseIoBinding, free);
    ours.ReleaseSessionOptions = release_options;
    ours.CreateSession = create_session;
    ours.CreateSessionFromArray = create_session_from;
    ours.ReleaseSession = release_session;
    ours.ReleaseValue = release_value;
    ours.CreateIoBinding = create_binding;
    ours.SessionGetMemoryInfoForOutputs = locate_outputs;
    ours.BindInput = bind_input;
    ours.BindOutput = bind_output;
    ours.BindOutputToDevice = bind_to_device;
    ours.ClearBoundInputs = clear_inputs;
    ours.ClearBoundOutputs = clear_outputs;
    ours.RunWithBinding = run_bound;
    ours.GetBoundOutputValues = get_outputs;
    return &ours;
}

DOUBLE_API const OrtApiBase *OrtGetApiBase(void)
{
    static OrtApiBase base = {.GetApi = get_api};
    const char *path = getenv("DOUBLE_ENGINE");
    void *engine = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    void *entry = engine ? dlsym(engine, "OrtGetApiBase") : NULL;
    if (!entry)
        abort();
    const OrtApiBase *(*get_base)(void);
    memcpy((void *)&get_base, (void *)&entry, sizeof entry);
    real_base = get_base();
    base.GetVersionString = real_base->GetVersionString;
    return &base;
}
