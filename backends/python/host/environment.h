/* environment.h: the Python that runs a model. */
#pragma once

#include "kit/model.h"
#include "python/host/child.h"
#include "python/host/default_python.h"

typedef struct wk_py_environment wk_py_environment;

/* The one that the model's EXECUTION_ENV_PATH names, or else the default. home is the folder of the
 * python backend. Thread: any. */
WK_NODISCARD wk_error *wk_py_environment_open(const wk_hosted_model *model,
                                              const wk_py_interpreters *settings, const char *home,
                                              wk_py_environment **out);

/* Once none of its programs runs. Accepts NULL. */
void wk_py_environment_close(wk_py_environment *environment);

/* The interpreter's path, for messages. */
const char *wk_py_environment_interpreter(const wk_py_environment *environment);

/* Starts the interpreter with command's arguments after its own name, and with the environment's
 * variables in place of command's. */
WK_NODISCARD wk_error *wk_py_environment_run(const wk_py_environment *environment,
                                             const wk_py_command *command, wk_py_child **out);
