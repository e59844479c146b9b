/* engine.h: ONNX Runtime, opened, with the environment and thread pool that all models share.
 * Once open it is only read, by any thread. */
#pragma once

#include "base/tensor.h"
#include "kit/host.h"
#include "onnxruntime/ort_api.h"

#define WK_ORT_MAX_THREADS 1024

/* The values of the switch enable-global-threadpool. */
enum {
    WK_ORT_SHARE_BY_DEFAULT = -1, /* but for a model that sets a thread count */
    WK_ORT_SHARE_NEVER = 0,
    WK_ORT_SHARE_ALWAYS = 1,
};

typedef struct {
    const char *library; /* or NULL */
    int sharing;
    int intra_op_threads; /* of the shared pool; 0 for the CPU budget */
    int inter_op_threads; /* likewise; 0 for none */
} wk_ort_engine_config;

typedef struct wk_ort_helper wk_ort_helper;

typedef struct {
    wk_ort_api api;
    OrtEnv *env;
    OrtMemoryInfo *host_memory;
    OrtAllocator *allocator; /* the engine's own */
    wk_ort_helper *helper;   /* see helper.h; NULL unless two CPUs share a pool of two */
    int sharing;
    int cpu_budget;
    char name[64]; /* with its release */
} wk_ort_engine;

WK_NODISCARD wk_error *wk_ort_engine_open(const wk_ort_engine_config *config,
                                          const char *backend_folder, wk_ort_engine **out);

/* After its last session. Accepts NULL. */
void wk_ort_engine_close(wk_ort_engine *engine);

/* The slow half of wk_ort_check. */
WK_NODISCARD WK_COLD wk_error *wk_ort_status_take(const wk_ort_engine *engine, OrtStatus *status);

/* Takes a status and returns its equal. NULL stays NULL. */
WK_NODISCARD static inline wk_error *wk_ort_check(const wk_ort_engine *engine, OrtStatus *status)
{
    return status ? wk_ort_status_take(engine, status) : NULL;
}

/* Makes a call, as in WK_ORT(engine, CreateRunOptions(&options)), and gives a wk_error. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): call is a member's name and its arguments */
#define WK_ORT(engine, call) wk_ort_check(engine, (engine)->api.call)

wk_ort_enum wk_ort_element_type(wk_type type);

/* WK_TYPE_INVALID if the protocol has no such type. */
wk_type wk_ort_wire_type(wk_ort_enum element_type);
