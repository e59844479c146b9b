/* library.c: wheels have no unversioned file names, so each place is searched by pattern. */
#include "kit/library.h"

#include "base/file.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
    const wk_library_spec *spec;
    wk_library found;
    wk_buf failures; /* why the files that do exist would not open */
} search;

/* An engine looks for its companion libraries beside itself, so links are resolved first. */
static bool open_file(search *state, const char *path)
{
    char real[PATH_MAX];
    if (strchr(path, '/') && realpath(path, real))
        path = real;
    state->found.handle = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (state->found.handle)
        state->found.path = strdup(path);
    return state->found.handle != NULL;
}

static bool open_or_note(search *state, const char *path)
{
    if (open_file(state, path))
        return true;
    wk_buf_addf(&state->failures, "; %s", dlerror());
    return false;
}

static int newest_first(const void *a, const void *b)
{
    return strverscmp(*(char *const *)b, *(char *const *)a);
}

/* root is literal, and below is a pattern. The plain name goes first, then the versions. */
static bool search_folder(search *state, const char *root, const char *below, const char *last)
{
    static const char *const endings[] = {"", ".*"};
    for (size_t i = 0; i < WK_COUNT_OF(endings) && !state->found.handle; i++) {
        wk_buf pattern = {0};
        for (const char *c = root; *c; c++)
            wk_buf_addf(&pattern, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
        wk_buf_addf(&pattern, "%s%s/%s%s", below, last, state->spec->file, endings[i]);
        glob_t matches = {0};
        if (glob(wk_buf_text(&pattern), GLOB_NOSORT, NULL, &matches) == 0) {
            qsort(matches.gl_pathv, matches.gl_pathc, sizeof *matches.gl_pathv, newest_first);
            for (size_t j = 0; j < matches.gl_pathc && !state->found.handle; j++)
                open_or_note(state, matches.gl_pathv[j]);
        }
        globfree(&matches);
        wk_buf_fini(&pattern);
    }
    return state->found.handle != NULL;
}

static bool search_packages(search *state, const char *prefix)
{
    return search_folder(state, prefix, "/lib*/python3*/*-packages/", state->spec->in_wheel);
}

static bool search_environment(search *state, const char *prefix)
{
    return prefix && *prefix &&
           (search_packages(state, prefix) || search_folder(state, prefix, "/lib", ""));
}

/* The first python3 on PATH, then where pip puts packages for a Python that it may not change.
 * Relative entries are passed over: no library is taken from the working folder unasked. */
static bool search_python(search *state)
{
    char folder[PATH_MAX];
    const char *path = getenv("PATH");
    for (wk_str rest = wk_str_of(path ? path : ""); rest.len;) {
        wk_str entry = wk_str_cut(&rest, ':');
        snprintf(folder, sizeof folder, "%.*s/python3", (int)entry.len, entry.ptr);
        if (!wk_str_starts(entry, WK_STR("/")) || access(folder, X_OK) != 0)
            continue;
        snprintf(folder, sizeof folder, "%.*s/..", (int)entry.len, entry.ptr);
        if (search_environment(state, folder) ||
            search_folder(state, folder, "/local/lib/python3*/*-packages/", state->spec->in_wheel))
            return true;
        const char *home = getenv("HOME");
        return home && *home == '/' &&
               search_folder(state, home, "/.local/lib/python3*/site-packages/",
                             state->spec->in_wheel);
    }
    return false;
}

/* pip puts the backend in site-packages/whelk/backends/NAME, and the engine beside the package. */
static bool search_beside_package(search *state, const char *backend_folder)
{
    char mark[PATH_MAX];
    snprintf(mark, sizeof mark, "%s/../../__init__.py", backend_folder);
    return wk_path_exists(mark) &&
           search_folder(state, backend_folder, "/../../../", state->spec->in_wheel);
}

static bool search_everywhere(search *state, const char *backend_folder)
{
    return search_folder(state, backend_folder, "", "") ||
           search_folder(state, backend_folder, "/../../lib", "") ||
           search_beside_package(state, backend_folder) ||
           search_environment(state, getenv("VIRTUAL_ENV")) ||
           search_environment(state, getenv("CONDA_PREFIX")) || search_python(state) ||
           open_file(state, state->spec->file) || open_or_note(state, state->spec->soname);
}

wk_error *wk_library_open(const wk_library_spec *spec, const char *configured,
                          const char *backend_folder, wk_library *out)
{
    search state = {.spec = spec};
    bool is_configured = configured && *configured;
    const char *given = is_configured ? configured : getenv(spec->variable);
    wk_error *err = NULL;
    if (given && *given) {
        if (!(wk_path_is_folder(given) ? search_folder(&state, given, "", "")
                                       : open_or_note(&state, given)))
            err = wk_errorf(WK_UNAVAILABLE, "cannot open %s at '%s', which %s names%s", spec->title,
                            given, is_configured ? "the backend setting 'library'" : spec->variable,
                            wk_buf_text(&state.failures));
    } else if (!search_everywhere(&state, backend_folder)) {
        err = wk_errorf(WK_UNAVAILABLE,
                        "%s was not found in '%s', in the active Python environment or on the "
                        "system%s",
                        spec->title, backend_folder, wk_buf_text(&state.failures));
    }
    wk_buf_fini(&state.failures);
    *out = state.found;
    if (err)
        return wk_error_append(err,
                               ". Install it with `%s`, or give its path with "
                               "--backend-config=%s,library=PATH",
                               spec->installer, spec->backend);
    return out->path ? NULL : wk_error_no_memory();
}

const char *wk_library_bind(const wk_library *library, const wk_library_call *calls, size_t count,
                            void *table)
{
    for (size_t i = 0; i < count; i++) {
        void *call = dlsym(library->handle, calls[i].name);
        if (!call)
            return calls[i].name;
        memcpy((char *)table + calls[i].offset, &call, sizeof call);
    }
    return NULL;
}
