/* variables.c: see variables.h. */
#include "python/host/variables.h"

#include <unistd.h>

#define NOT_INHERITED "WHELK_NOT_INHERITED"

void wk_py_variables_fini(wk_py_variables *variables)
{
    for (size_t i = 0; i < variables->count; i++)
        free(variables->entries[i]);
    free(variables->entries);
    *variables = (wk_py_variables){0};
}

static char **find(const wk_py_variables *variables, wk_str name)
{
    for (size_t i = 0; i < variables->count; i++) {
        char **entry = &variables->entries[i];
        if (strncmp(*entry, name.ptr, name.len) == 0 && (*entry)[name.len] == '=')
            return entry;
    }
    return NULL;
}

/* Takes the entry, which is NULL if memory ran out. */
static void adopt(wk_py_variables *variables, char *entry)
{
    char **slot = entry ? find(variables, (wk_str){entry, strcspn(entry, "=")}) : NULL;
    if (slot) {
        free(*slot);
        *slot = entry;
        return;
    }
    char **grown =
        entry ? realloc(variables->entries, (variables->count + 2) * sizeof *grown) : NULL;
    if (!grown) {
        free(entry);
        variables->failed = true;
        return;
    }
    variables->entries = grown;
    grown[variables->count++] = entry;
    grown[variables->count] = NULL;
}

void wk_py_variables_put(wk_py_variables *variables, wk_str entry)
{
    adopt(variables, wk_strf("%.*s", (int)entry.len, entry.ptr));
}

void wk_py_variables_inherit(wk_py_variables *variables)
{
    for (char **entry = environ; entry && *entry; entry++)
        adopt(variables, strdup(*entry));
    /* It names a variable that a backend has set for its own engine. */
    const char *name = wk_py_variables_get(variables, NOT_INHERITED);
    if (*name)
        wk_py_variables_unset(variables, name);
    wk_py_variables_unset(variables, NOT_INHERITED);
}

void wk_py_variables_set(wk_py_variables *variables, const char *name, const char *value)
{
    adopt(variables, wk_strf("%s=%s", name, value));
}

void wk_py_variables_unset(wk_py_variables *variables, const char *name)
{
    char **slot = find(variables, wk_str_of(name));
    if (!slot)
        return;
    free(*slot);
    *slot = variables->entries[--variables->count];
    variables->entries[variables->count] = NULL;
}

void wk_py_variables_prepend(wk_py_variables *variables, const char *name, const char *root,
                             const char *folder)
{
    const char *rest = wk_py_variables_get(variables, name);
    /* An empty member would mean the working directory. */
    adopt(variables, wk_strf("%s=%s/%s%s%s", name, root, folder, *rest ? ":" : "", rest));
}

const char *wk_py_variables_get(const wk_py_variables *variables, const char *name)
{
    char **slot = find(variables, wk_str_of(name));
    return slot ? *slot + strlen(name) + 1 : "";
}

char *const *wk_py_variables_list(const wk_py_variables *variables)
{
    static char *const none[] = {NULL};
    return variables->entries ? variables->entries : none;
}
