/* opener.h: opens the engine for a backend's first model, as --backend-config says. Thread: any. */
#pragma once

#include "kit/settings.h"
#include "onnxruntime/engine.h"

#include <pthread.h>

typedef struct {
    wk_ort_engine_config config;
    json_t *settings; /* all of the backend's, as the server gave them */
    pthread_mutex_t lock;
    wk_ort_engine *engine; /* lock; NULL until a load has opened it */
} wk_ort_opener;

/* What the server puts before the onnxruntime backend's settings when it gives them to another. */
#define WK_ORT_BORROWED "onnxruntime."

/* Their rows for a table of settings whose values start with a wk_ort_opener. */
/* clang-format off */
#define WK_ORT_SETTING_ROWS(prefix) \
    {.name = prefix "library", .kind = WK_SETTING_TEXT, \
     .offset = offsetof(wk_ort_opener, config.library)}, \
    {.name = prefix "enable-global-threadpool", .kind = WK_SETTING_SWITCH, \
     .offset = offsetof(wk_ort_opener, config.sharing)}, \
    {.name = prefix "intra_op_thread_count", .kind = WK_SETTING_NUMBER, \
     .offset = offsetof(wk_ort_opener, config.intra_op_threads), \
     .min = -1, .max = WK_ORT_MAX_THREADS}, \
    {.name = prefix "inter_op_thread_count", .kind = WK_SETTING_NUMBER, \
     .offset = offsetof(wk_ort_opener, config.inter_op_threads), \
     .min = -1, .max = WK_ORT_MAX_THREADS}
/* clang-format on */

/* Reads the backend's settings by `table`, whose values start with this opener. */
WK_NODISCARD wk_error *wk_ort_opener_init(wk_ort_opener *opener, TRITONBACKEND_Backend *handle,
                                          const wk_setting *table);

/* A fini_backend, for a state that starts with an opener. After the engine's last session. */
void wk_ort_opener_fini(void *state);

/* *out is borrowed from the opener. Also tells the server that this engine runs the model. Each
 * load tries again, so an engine that was missing can be installed without a restart. */
WK_NODISCARD wk_error *wk_ort_opener_get(wk_ort_opener *opener, const wk_hosted_model *model,
                                         const wk_ort_engine **out);
