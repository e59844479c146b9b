/* activation.h: what activating a virtualenv or a conda environment does to the variables. */
#pragma once

#include "base/error.h"
#include "python/host/variables.h"

/* root is the environment's folder, absolute and without links. Runs its scripts, if it has any.
 * Thread: any. */
WK_NODISCARD wk_error *wk_py_activate(const char *root, wk_py_variables *variables);
