/* subject.c: finds the model and reads its config. subject_knobs.c has the rest of subject.h. */
#include "tune/subject.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <sys/stat.h>

static wk_error *refuse_ensemble(const wk_subject *subject, const Inference__ModelEnsembling *graph)
{
    wk_error *err = wk_errorf(WK_INVALID_ARG,
                              "'%s' is an ensemble, which has no instances or batches of its own; "
                              "tune the models of its steps, each with a share of the goal:",
                              subject->name);
    for (size_t i = 0; i < graph->n_step; i++) {
        const char *name = graph->step[i]->model_name;
        size_t first = 0;
        while (strcmp(graph->step[first]->model_name, name) != 0)
            first++;
        if (first == i)
            err = wk_error_append(err, "%s whelk tune %s/%s", i ? ";" : "", subject->source, name);
    }
    return err;
}

static wk_error *check_scheduler(const wk_subject *subject, const Inference__ModelConfig *model)
{
    if (model->scheduling_choice_case ==
        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING)
        return refuse_ensemble(subject, model->ensemble_scheduling);
    if (model->scheduling_choice_case !=
        INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_SEQUENCE_BATCHING)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "'%s' has sequence_batching, where instances and batch size decide how many "
                     "sequences may be open, and not only the speed; serve it, and compare configs "
                     "with whelk perf -m %s --sequence-length N",
                     subject->name, subject->name);
}

/* A value that is wrong is for the load to report. */
static uint64_t goal_of(const Inference__ModelConfig *model)
{
    for (size_t i = 0; i < model->n_parameters; i++) {
        if (strcmp(model->parameters[i]->key, "whelk.latency_goal_ms") != 0)
            continue;
        double ms = strtod(model->parameters[i]->value->string_value, NULL);
        return ms > 0 && ms < 1e12 ? (uint64_t)(ms * WK_MS) : 0;
    }
    return 0;
}

static wk_error *read_config(wk_subject *subject)
{
    if (wk_path_is_absent(subject->config_path))
        return NULL;
    wk_buf bytes = {0};
    wk_error *err = wk_file_read(subject->config_path, WK_SOURCE_MAX_SIZE, &bytes);
    subject->saved = (wk_str){wk_arena_copy(subject->arena, bytes.ptr, bytes.len), bytes.len};
    wk_buf_fini(&bytes);
    WK_TRY(err);
    if (!subject->saved.ptr)
        return wk_error_no_memory();
    wk_edit edit;
    WK_TRY(wk_edit_begin(&edit, subject->arena, subject->config_path, subject->saved));
    subject->has_config = true;
    subject->goal_ns = goal_of(edit.model);
    subject->text = edit.source.text;
    return check_scheduler(subject, edit.model);
}

static bool is_number(const char *name)
{
    uint64_t number;
    return wk_str_to_u64(wk_str_of(name), &number);
}

static wk_error *check_folder(const wk_subject *subject, const char *folder)
{
    wk_listing listing;
    WK_TRY(wk_folder_list(folder, &listing));
    bool is_model = subject->has_config;
    const char *inner = NULL;
    for (size_t i = 0; i < listing.count; i++) {
        const char *path = wk_arena_textf(subject->arena, "%s/%s", folder, listing.names[i]);
        if (path && wk_path_is_folder(path) && is_number(listing.names[i]))
            is_model = true;
        else if (path && !inner && (wk_path_is_folder(path) || strstr(listing.names[i], ".onnx")))
            inner = path;
    }
    wk_listing_fini(&listing);
    if (is_model)
        return NULL;
    if (is_number(subject->name))
        inner = subject->source;
    return wk_errorf(WK_INVALID_ARG,
                     "'%s' is not one model's folder: it has no version, such as '1', and no "
                     "config.pbtxt%s%s",
                     folder, inner ? "; try whelk tune " : "", inner ? inner : "");
}

/* Without slashes at its end, and with the model's own name as its last part. */
static char *plain_path(const char *path, wk_arena *arena)
{
    wk_str text = wk_str_of(path);
    while (text.len > 1 && text.ptr[text.len - 1] == '/')
        text.len--;
    char *plain = wk_arena_text(arena, text);
    const char *name = plain ? wk_path_name(plain) : "";
    char *real = strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ? realpath(plain, NULL) : NULL;
    if (real)
        plain = wk_arena_text(arena, wk_str_of(real));
    free(real);
    return plain;
}

static wk_error *find_file(wk_subject *subject, const char *path)
{
    const char *file = wk_path_name(path);
    const char *dot = strrchr(file, '.');
    if (dot && strcmp(dot, ".pbtxt") == 0)
        return wk_errorf(WK_INVALID_ARG, "'%s' is a config; name the model's folder", path);
    subject->source = path;
    subject->name = wk_arena_text(
        subject->arena, (wk_str){file, dot && dot > file ? (size_t)(dot - file) : strlen(file)});
    return subject->name ? NULL : wk_error_no_memory();
}

wk_error *wk_subject_find(wk_subject *subject, const char *path, const char *config_name,
                          wk_arena *arena)
{
    *subject = (wk_subject){.arena = arena, .text = WK_STR("")};
    struct stat status;
    if (stat(path, &status) != 0)
        return wk_errorf(WK_NOT_FOUND, "cannot tune '%s': %s; name a model's folder or file", path,
                         strerror(errno));
    const char *folder = plain_path(path, arena);
    if (!folder)
        return wk_error_no_memory();
    if (!S_ISDIR(status.st_mode) || wk_path_is_saved_model(folder))
        return find_file(subject, folder);

    subject->name = wk_path_name(folder);
    size_t length = (size_t)(subject->name - folder);
    subject->source = length ? wk_arena_text(arena, (wk_str){folder, length - (length > 1)}) : ".";
    if (config_name)
        subject->config_path = wk_arena_textf(arena, "%s/configs/%s.pbtxt", folder, config_name);
    if (!config_name || (subject->config_path && wk_path_is_absent(subject->config_path)))
        subject->config_path = wk_arena_textf(arena, "%s/config.pbtxt", folder);
    if (!subject->source || !subject->config_path)
        return wk_error_no_memory();
    WK_TRY(read_config(subject));
    return check_folder(subject, folder);
}
