/* program.h: the Python code that a model runs, and all that is needed to start a worker with it.
 * Constant once made. */
#pragma once

#include "kit/settings.h"
#include "python/host/environment.h"

/* What --backend-config says to every backend that has workers. */
typedef struct {
    const char *backend_folder; /* the server's */
    int exit_timeout_s;
    int call_threads;
    wk_py_interpreters interpreters;
} wk_py_settings;

#define WK_PY_DEFAULT_SETTINGS                                                                     \
    ((wk_py_settings){.backend_folder = "", .exit_timeout_s = 30, .call_threads = 32})

/* Their rows for a table of settings whose values start with a wk_py_settings. */
#define WK_PY_SETTING_ROWS                                                                         \
    {.name = "backend-directory",                                                                  \
     .kind = WK_SETTING_TEXT,                                                                      \
     .offset = offsetof(wk_py_settings, backend_folder)},                                          \
        {.name = "interpreter",                                                                    \
         .kind = WK_SETTING_TEXT,                                                                  \
         .offset = offsetof(wk_py_settings, interpreters.interpreter)},                            \
        {.name = "own-interpreter",                                                                \
         .kind = WK_SETTING_TEXT,                                                                  \
         .offset = offsetof(wk_py_settings, interpreters.own_interpreter)},                        \
        {.name = "stub-timeout-seconds",                                                           \
         .kind = WK_SETTING_NUMBER,                                                                \
         .offset = offsetof(wk_py_settings, exit_timeout_s),                                       \
         .min = 1,                                                                                 \
         .max = INT32_MAX},                                                                        \
    {                                                                                              \
        .name = "thread-pool-size", .kind = WK_SETTING_NUMBER,                                     \
        .offset = offsetof(wk_py_settings, call_threads), .min = 1, .max = INT32_MAX               \
    }

typedef struct {
    const wk_py_settings *settings;
    TRITONBACKEND_Model *model;
    TRITONSERVER_Server *server;
    const char *name; /* the model's */
    char *home;       /* the python backend's folder, which holds the worker's code */
    char *file;       /* has the class TritonPythonModel */
    char *model_file; /* the same, unless `file` is a backend's */
    int niceness;
    wk_py_environment *environment;
} wk_py_program;

/* *program starts zeroed, and borrows the settings. `file` is NULL for a model with its own code.
 * model_file need not exist otherwise. Call wk_py_program_fini also after a failure. */
WK_NODISCARD wk_error *wk_py_program_init(wk_py_program *program, const wk_py_settings *settings,
                                          const wk_hosted_model *model, const char *file,
                                          const char *model_file);
void wk_py_program_fini(wk_py_program *program);

/* The model's config as a JSON string that holds the server's own text. The caller owns *out. */
WK_NODISCARD wk_error *wk_py_program_config(const wk_py_program *program, json_t **out);
