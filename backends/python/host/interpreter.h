/* interpreter.h: whether an interpreter can run a worker. Thread: any. */
#pragma once

#include "base/error.h"
#include "python/host/variables.h"

/* The path of the interpreter of the environment at root. WK_NOT_FOUND if it has none, but a broken
 * link counts as one. The caller frees *out. */
WK_NODISCARD wk_error *wk_py_interpreter_in(const char *root, char **out);

/* NULL for Python 3.8 or later with NumPy. The files mostly show that; the interpreter is started,
 * with the variables, only if they do not. */
WK_NODISCARD wk_error *wk_py_interpreter_check(const char *path, const wk_py_variables *variables);
