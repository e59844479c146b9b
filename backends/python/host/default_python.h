/* default_python.h: chooses the interpreter for a model that names no environment. Thread: any. */
#pragma once

#include "base/error.h"
#include "python/host/variables.h"

/* Two settings of --backend-config. NULL or empty if not given. */
typedef struct {
    const char *interpreter;     /* comes before all others */
    const char *own_interpreter; /* comes last, in place of the one that the install carries */
} wk_py_interpreters;

typedef struct {
    char *interpreter;
    const char *reason; /* static, such as "from VIRTUAL_ENV" */
    wk_py_variables variables;
} wk_py_choice;

/* *choice starts with the server's variables and nothing else. The caller frees its members, also
 * after a failure. home is the folder of the python backend. */
WK_NODISCARD wk_error *wk_py_choose_default(const wk_py_interpreters *settings, const char *home,
                                            wk_py_choice *choice);
