/* backend_search.c: where a model's backend library is, and what to do when there is none. */
#include "model/backend.h"

#include "base/file.h"
#include "base/suggest.h"
#include "model/model.h"

#include <dlfcn.h>

#define TRITON_PREFIX "/opt/tritonserver"
#define PYTHON_LIBRARY "libtriton_" WK_PYTHON_BACKEND ".so"
#define WORKFLOW_LIBRARY "libtriton_" WK_WORKFLOW_BACKEND ".so"

static const struct {
    const char *backend;
    const char *advice;
} ways_forward[] = {
    {"tensorrt", "whelk cannot run a TensorRT plan, which is code for one kind of GPU. Serve the "
                 "ONNX model that the plan was built from"},
};

wk_error *wk_plugins_settle_folder(wk_options *options, const char **member, const char *name)
{
    /* Programs written for Triton pass its default whether or not it exists. */
    const char *given = *member;
    bool is_tritons = wk_str_starts(wk_str_of(given), WK_STR(TRITON_PREFIX "/")) &&
                      strcmp(given + strlen(TRITON_PREFIX "/"), name) == 0;
    if (*given && (!is_tritons || wk_path_is_folder(given)))
        return NULL;
    Dl_info self;
    char *library = dladdr(ways_forward, &self) ? realpath(self.dli_fname, NULL) : NULL;
    for (int level = 0; level < 2 && library && strrchr(library, '/'); level++)
        *strrchr(library, '/') = '\0'; /* PREFIX/lib/libtritonserver.so */
    char *folder = wk_strf("%s/%s", library ? library : TRITON_PREFIX, name);
    wk_error *err = folder ? wk_options_set_text(options, member, folder) : wk_error_no_memory();
    free(folder);
    free(library);
    return err;
}

static bool has_file(const char *folder, const char *backend, const char *file)
{
    char *path = wk_strf("%s/%s/%s", folder, backend, file);
    bool exists = path && wk_path_exists(path);
    free(path);
    return exists;
}

static bool is_installed(const char *backend, const char *folder)
{
    char *library = wk_strf("libtriton_%s.so", backend);
    bool exists = library && has_file(folder, backend, library);
    free(library);
    return exists || has_file(folder, backend, WK_PYTHON_FILE);
}

static wk_error *add_installed(wk_error *err, const char *backend, const char *folder)
{
    wk_listing installed;
    wk_error_free(wk_folder_list(folder, &installed));
    wk_suggestion suggestion = {.wrong = wk_str_of(backend)};
    const char *meant = NULL;
    size_t count = 0;
    for (size_t i = 0; i < installed.count; i++) {
        const char *name = installed.names[i];
        if (!is_installed(name, folder))
            continue;
        wk_suggestion_offer(&suggestion, name);
        if (wk_str_starts(wk_str_of(name), suggestion.wrong))
            meant = name;
        err = wk_error_append(err, "%s%s", count++ ? ", " : " Installed backends: ", name);
    }
    meant = meant ? meant : wk_suggestion_likely(&suggestion);
    if (!count)
        err = wk_error_append(err, " No backend is installed there; see --backend-directory");
    else if (meant && strcmp(meant, backend) != 0)
        err = wk_error_append(err, ". Did you mean '%s'?", meant);
    wk_listing_fini(&installed);
    return err;
}

static wk_error *not_found(const wk_model *model, const char *file)
{
    const char *backend = wk_model_config(model)->backend;
    const char *folder = model->runtime->options->backend_folder;
    const char *model_file = wk_model_config(model)->default_model_filename;
    wk_error *err =
        wk_errorf(WK_INVALID_ARG, "unable to find backend library for backend '%s'", backend);
    err =
        *model_file ? wk_error_append(err, " to run '%s'.", model_file) : wk_error_append(err, ".");
    if (strcmp(backend, "ensemble") == 0)
        return wk_error_append(err, " An ensemble has no backend: it has platform: \"ensemble\" "
                                    "and ensemble_scheduling");
    if (strcmp(file, WK_PYTHON_FILE) == 0)
        return wk_error_append(err,
                               " The config's 'runtime' asks for a backend in Python, but %s/%s "
                               "has no %s. For a model that is itself Python code, remove "
                               "'runtime' and set backend: \"python\"",
                               folder, backend, file);
    if (strcmp(file, wk_model_config(model)->runtime) == 0 && is_installed(backend, folder))
        return wk_error_append(err,
                               " The config's 'runtime' names %s, which is neither in the model's "
                               "folder nor in %s/%s. Remove it to use the installed library",
                               file, folder, backend);
    const char *in_repository = ": put that in the version folder as model.onnx, and set "
                                "backend: \"onnxruntime\" in place of the platform and backend";
    for (size_t i = 0; i < WK_COUNT_OF(ways_forward); i++)
        if (strcmp(backend, ways_forward[i].backend) == 0)
            return wk_error_append(err, " %s%s", ways_forward[i].advice,
                                   model->is_single_file ? "" : in_repository);
    err = wk_error_append(err, " %s is neither in the model's folder nor in %s/%s.", file, folder,
                          backend);
    return add_installed(err, backend, folder);
}

wk_error *wk_backend_find_file(const wk_model *model, const char *file, char **path)
{
    *path = NULL;
    char *places[] = {
        wk_strf("%s/%s", model->version_folder, file),
        wk_strf("%s/%s", model->folder, file),
        wk_strf("%s/%s/%s", model->runtime->options->backend_folder,
                wk_model_config(model)->backend, file),
    };
    bool has_memory = true;
    for (size_t i = 0; i < WK_COUNT_OF(places); i++) {
        has_memory = has_memory && places[i];
        /* A single file may lie anywhere, such as among downloads: run no code from beside it. */
        bool is_trusted = !model->is_single_file || i == WK_COUNT_OF(places) - 1;
        if (has_memory && is_trusted && !*path && wk_path_exists(places[i]))
            *path = places[i];
        else
            free(places[i]);
    }
    return *path || has_memory ? NULL : wk_error_no_memory();
}

/* A backend that is a model.py runs on the python backend's library, and keeps its own folder. */
static wk_error *find_python_based(const wk_model *model, wk_backend_place *place)
{
    const char *backend = wk_model_config(model)->backend;
    const char *folder = model->runtime->options->backend_folder;
    if (!has_file(folder, backend, WK_PYTHON_FILE))
        return not_found(model, WK_PYTHON_FILE);
    WK_TRY(wk_backend_find_file(model, PYTHON_LIBRARY, &place->library));
    if (!place->library && !has_file(folder, WK_PYTHON_BACKEND, PYTHON_LIBRARY))
        return wk_errorf(WK_INVALID_ARG,
                         "unable to find backend library '" PYTHON_LIBRARY "' for model '%s'. The "
                         "backend '%s' is written in Python, so it needs %s/" WK_PYTHON_BACKEND
                         ": copy or link whelk's there",
                         model->info.name, backend, folder);
    if (!place->library)
        place->library = wk_strf("%s/" WK_PYTHON_BACKEND "/" PYTHON_LIBRARY, folder);
    place->folder = wk_strf("%s/%s", folder, backend);
    place->is_python_based = true;
    return place->library && place->folder ? NULL : wk_error_no_memory();
}

static wk_error *find_library(const wk_model *model, const char *file, wk_backend_place *place)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    WK_TRY(wk_backend_find_file(model, file, &place->library));
    const char *path = place->library;
    if (path) {
        place->folder = wk_strf("%.*s", (int)(wk_path_name(path) - path - 1), path);
        return place->folder ? NULL : wk_error_no_memory();
    }
    if (!*config->runtime &&
        has_file(model->runtime->options->backend_folder, config->backend, WK_PYTHON_FILE))
        return find_python_based(model, place);
    return not_found(model, file);
}

wk_error *wk_backend_search(const wk_model *model, wk_backend_place *place)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    *place = (wk_backend_place){0};
    if (strchr(config->backend, '/') || strchr(config->runtime, '/') || config->backend[0] == '.')
        return wk_errorf(WK_INVALID_ARG,
                         "backend '%s' and runtime '%s' must be plain names, not paths",
                         config->backend, config->runtime);
    bool wants_python = strcmp(config->runtime, WK_PYTHON_FILE) == 0;
    if (wants_python && strcmp(config->backend, WK_PYTHON_BACKEND) != 0)
        return find_python_based(model, place);
    char *file = *config->runtime && !wants_python ? strdup(config->runtime)
                                                   : wk_strf("libtriton_%s.so", config->backend);
    wk_error *err = file ? find_library(model, file, place) : wk_error_no_memory();
    free(file);
    return err;
}

wk_error *wk_backend_search_stand_in(const wk_model *model, wk_backend_place *place)
{
    const Inference__ModelConfig *config = wk_model_config(model);
    const char *folder = model->runtime->options->backend_folder;
    *place = (wk_backend_place){0};
    if (strcmp(config->backend, WK_PYTHON_BACKEND) != 0 || *config->runtime ||
        model->is_single_file || !has_file(model->version_folder, "workflow", "workflow.pkl") ||
        !has_file(folder, WK_WORKFLOW_BACKEND, WORKFLOW_LIBRARY))
        return NULL;
    place->folder = wk_strf("%s/" WK_WORKFLOW_BACKEND, folder);
    place->library = wk_strf("%s/" WK_WORKFLOW_BACKEND "/" WORKFLOW_LIBRARY, folder);
    return place->library && place->folder ? NULL : wk_error_no_memory();
}

void wk_backend_place_fini(wk_backend_place *place)
{
    free(place->library);
    free(place->folder);
}
