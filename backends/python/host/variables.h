/* variables.h: the environment variables for a child. A zeroed set is empty and ready.
 * Running out of memory is sticky: edit freely, and look at `failed` once at the end. */
#pragma once

#include "base/str.h"

typedef struct {
    char **entries; /* "NAME=VALUE", and then NULL, unless there has never been one */
    size_t count;
    bool failed;
} wk_py_variables;

void wk_py_variables_fini(wk_py_variables *variables);

/* Adds the server's own. */
void wk_py_variables_inherit(wk_py_variables *variables);

/* All of these copy. */
void wk_py_variables_put(wk_py_variables *variables, wk_str entry);
void wk_py_variables_set(wk_py_variables *variables, const char *name, const char *value);
void wk_py_variables_unset(wk_py_variables *variables, const char *name);

/* Puts root/folder first in a list such as PATH. */
void wk_py_variables_prepend(wk_py_variables *variables, const char *name, const char *root,
                             const char *folder);

/* Borrowed until the next edit; "" if it is not set. */
const char *wk_py_variables_get(const wk_py_variables *variables, const char *name);

/* As execve() takes them. Borrowed likewise. */
char *const *wk_py_variables_list(const wk_py_variables *variables);
