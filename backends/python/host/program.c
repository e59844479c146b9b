/* program.c: see program.h. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "base/file.h"
#include "python/host/program.h"

#include <dlfcn.h>

#define WORKER_PACKAGE "whelk_worker"

/* The worker's code must be of this library's release, so it is looked for near the library first:
 * in its own folder, and in the python backend's beside that. */
static wk_error *find_home(const wk_py_settings *settings, char **out)
{
    static const char in_this_library = 0;
    Dl_info self;
    char *folder = dladdr(&in_this_library, &self) ? realpath(self.dli_fname, NULL) : NULL;
    if (folder)
        *strrchr(folder, '/') = '\0';
    char *places[] = {
        folder,
        folder ? wk_strf("%.*spython", (int)(wk_path_name(folder) - folder), folder) : NULL,
        wk_strf("%s/python", settings->backend_folder),
    };
    *out = NULL;
    for (size_t i = 0; i < WK_COUNT_OF(places); i++) {
        char *package = places[i] ? wk_strf("%s/" WORKER_PACKAGE, places[i]) : NULL;
        if (!*out && package && wk_path_is_folder(package))
            *out = places[i];
        else
            free(places[i]);
        free(package);
    }
    return *out ? NULL
                : wk_errorf(WK_NOT_FOUND,
                            "'%s/python' lacks the folder " WORKER_PACKAGE
                            ". Copy or link whelk's whole backends/python there",
                            settings->backend_folder);
}

/* As the server treats an instance's own thread. */
static int niceness_of(const json_t *config)
{
    const char *priority = wk_json_text(json_object_get(config, "optimization"), "priority");
    if (strcmp(priority, "PRIORITY_MAX") == 0)
        return 0;
    return strcmp(priority, "PRIORITY_MIN") == 0 ? 19 : 5;
}

wk_error *wk_py_program_init(wk_py_program *program, const wk_py_settings *settings,
                             const wk_hosted_model *model, const char *file, const char *model_file)
{
    program->settings = settings;
    program->model = model->handle;
    program->name = model->name;
    program->niceness = niceness_of(model->config);
    program->file = strdup(file ? file : model_file);
    program->model_file = strdup(model_file);
    if (!program->file || !program->model_file)
        return wk_error_no_memory();
    WK_TRY_HOST(TRITONBACKEND_ModelServer(model->handle, &program->server));
    if (WHELK_ModelCallsServer)
        WHELK_ModelCallsServer(model->handle);
    WK_TRY(find_home(settings, &program->home));
    return wk_py_environment_open(model, &settings->interpreters, program->home,
                                  &program->environment);
}

void wk_py_program_fini(wk_py_program *program)
{
    wk_py_environment_close(program->environment);
    free(program->model_file);
    free(program->file);
    free(program->home);
}

wk_error *wk_py_program_config(const wk_py_program *program, json_t **out)
{
    TRITONSERVER_Message *message = NULL;
    const char *text = NULL;
    size_t size = 0;
    *out = NULL;
    WK_TRY_HOST(TRITONBACKEND_ModelConfig(program->model, 1, &message));
    wk_error *err = wk_from_host(TRITONSERVER_MessageSerializeToJson(message, &text, &size));
    if (!err)
        *out = json_stringn(text, size);
    wk_host_log_failure(TRITONSERVER_MessageDelete(message), "delete a message");
    return err || *out ? err : wk_error_no_memory();
}
