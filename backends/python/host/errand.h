/* errand.h: finds programs, and runs a short one for its answer. Thread: any. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "python/host/variables.h"

/* Whether the path leads to a file that may be executed. */
bool wk_py_is_program(const char *path);

/* The first of that name on the server's PATH, or NULL. The caller frees *out. */
WK_NODISCARD wk_error *wk_py_find_program(const char *name, char **out);

/* Adds what the program writes to its descriptor 3 to *answer. Fails unless it writes something and
 * exits with 0, within two minutes. */
WK_NODISCARD wk_error *wk_py_errand_run(char *const *arguments, const wk_py_variables *variables,
                                        wk_buf *answer);
