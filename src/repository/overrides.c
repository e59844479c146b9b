/* overrides.c: see overrides.h. Nothing but plain files and folders is made in the new folder, so a
 * path without ".." cannot lead out of it. */
#include "repository/overrides.h"

#include "base/file.h"
#include "repository/temp_folder.h"
#include "telemetry/log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_PREFIX "file:"
#define CONFIG_FILE "config.pbtxt"

/* NULL for a parameter that is not a file. As in Triton, "/" stands for the model's folder. */
static const char *path_of(const TRITONSERVER_Parameter *parameter)
{
    if (!wk_str_starts(wk_str_of(parameter->name), WK_STR(FILE_PREFIX)))
        return NULL;
    const char *path = parameter->name + strlen(FILE_PREFIX);
    return path + strspn(path, "/");
}

static wk_error *check_file(const TRITONSERVER_Parameter *parameter, const char *path)
{
    wk_str name = wk_str_of(parameter->name);
    if (parameter->type != TRITONSERVER_PARAMETER_BYTES)
        return wk_errorf(WK_INVALID_ARG, "File parameter '%.*s' must have bytes type for its value",
                         WK_STR_ARG(name));
    if (wk_path_climbs_out(path))
        return wk_errorf(WK_INVALID_ARG,
                         "Invalid file parameter '%.*s': it must stay within model directory, as "
                         "in 'file:1/model.onnx'",
                         WK_STR_ARG(name));
    if (!*path || wk_str_ends(name, WK_STR("/")))
        return wk_errorf(WK_INVALID_ARG,
                         "Invalid file parameter '%.*s': it must name a file, as in "
                         "'file:1/model.onnx'",
                         WK_STR_ARG(name));
    return NULL;
}

/* `within` is the folder that the name starts from, inside the model's. */
static wk_error *check_named_file(const char *field, const char *within, const char *name)
{
    char *path = wk_strf("%s/%s", within, name);
    if (!path)
        return wk_error_no_memory();
    bool leaves = wk_path_climbs_out(path);
    free(path);
    return leaves ? wk_errorf(WK_INVALID_ARG, "%s '%.*s' must stay within model directory", field,
                              WK_STR_ARG(wk_str_of(name)))
                  : NULL;
}

/* Warm-up and state files are held to this in any config. */
static wk_error *check_named_files(const Inference__ModelConfig *config)
{
    for (size_t i = 0; i < config->n_output; i++)
        WK_TRY(check_named_file("label_filename", ".", config->output[i]->label_filename));
    return check_named_file("default_model_filename", "1", config->default_model_filename);
}

static wk_error *read_config(const TRITONSERVER_Parameter *parameter, wk_overrides *out)
{
    if (strcmp(parameter->name, "config") != 0)
        return wk_errorf(WK_INVALID_ARG,
                         "Unrecognized load parameter '%.*s': expected 'config' or 'file:PATH'",
                         WK_STR_ARG(wk_str_of(parameter->name)));
    if (parameter->type != TRITONSERVER_PARAMETER_STRING)
        return wk_errorf(WK_INVALID_ARG,
                         "Config parameter 'config' must have string type for its value");
    if (out->config)
        return wk_errorf(WK_INVALID_ARG, "Load parameter 'config' is given twice");
    wk_error *err = wk_config_parse_json(wk_str_of(parameter->value), &out->config);
    return wk_error_wrap(err ? err : check_named_files(wk_config_message(out->config)),
                         "Invalid config override");
}

/* These return false with errno set. */
static bool make_parents(char *path, size_t known)
{
    for (char *slash = strchr(path + known, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool exists = mkdir(path, S_IRWXU) == 0 || errno == EEXIST;
        *slash = '/';
        if (!exists)
            return false;
    }
    return true;
}

static bool write_new(const char *path, wk_str bytes)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return false;
    while (bytes.len) {
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.ptr, bytes.len));
        if (count < 0)
            break;
        bytes = (wk_str){bytes.ptr + count, bytes.len - (size_t)count};
    }
    int cause = errno;
    bool is_closed = close(fd) == 0;
    if (bytes.len)
        errno = cause;
    return is_closed && bytes.len == 0;
}

static wk_error *write_file(const char *folder, const char *relative, wk_str bytes)
{
    char *path = wk_strf("%s/%s", folder, relative);
    if (!path)
        return wk_error_no_memory();
    int cause = make_parents(path, strlen(folder) + 1) && write_new(path, bytes) ? 0 : errno;
    free(path);
    wk_str name = wk_str_of(relative);
    if (cause == EEXIST || cause == ENOTDIR || cause == EISDIR)
        return wk_errorf(WK_INVALID_ARG,
                         "Invalid file parameter '" FILE_PREFIX "%.*s': another file or folder of "
                         "the model is in its way",
                         WK_STR_ARG(name));
    if (cause) /* NVIDIA's client examples expect this code for a name that is too long too */
        return wk_errorf(WK_INTERNAL, "cannot write '%.*s' in '%s': %s", WK_STR_ARG(name), folder,
                         strerror(cause));
    return NULL;
}

/* The config is written too, for the agents and backends that look for it. */
static wk_error *write_files(const TRITONSERVER_Parameter *const *parameters, uint64_t count,
                             wk_overrides *out)
{
    WK_TRY(wk_temp_folder_new(&out->folder));
    wk_buf text = {0};
    wk_config_write_text(out->config, &text);
    wk_error *err = text.failed ? wk_error_no_memory()
                                : write_file(out->folder, CONFIG_FILE, wk_buf_str(&text));
    wk_buf_fini(&text);
    for (uint64_t i = 0; i < count && !err; i++) {
        const char *path = path_of(parameters[i]);
        if (path && strcmp(path, CONFIG_FILE) == 0)
            WK_LOG_WARNING("the load parameter '%s' has no effect: 'config' takes its place",
                           parameters[i]->name);
        else if (path)
            err =
                write_file(out->folder, path, (wk_str){parameters[i]->value, parameters[i]->size});
    }
    return err;
}

wk_error *wk_overrides_read(const TRITONSERVER_Parameter *const *parameters, uint64_t count,
                            wk_overrides *out)
{
    *out = (wk_overrides){0};
    if (count && !parameters)
        return wk_errorf(WK_INVALID_ARG,
                         "load parameters are not provided while parameter count is non-zero");
    bool has_files = false;
    for (uint64_t i = 0; i < count; i++) {
        const char *path = path_of(parameters[i]);
        has_files |= path != NULL;
        WK_TRY(path ? check_file(parameters[i], path) : read_config(parameters[i], out));
    }
    if (has_files && !out->config)
        return wk_errorf(WK_INVALID_ARG,
                         "Load parameter 'config' must be specified for model file override: the "
                         "files replace the model's whole folder");
    return has_files ? write_files(parameters, count, out) : NULL;
}

void wk_overrides_fini(wk_overrides *overrides)
{
    wk_config_free(overrides->config);
    wk_temp_folder_free(overrides->folder);
    *overrides = (wk_overrides){0};
}
