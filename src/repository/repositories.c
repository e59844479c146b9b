/* repositories.c: see repositories.h. */
#include "repository/repositories.h"

#include "base/file.h"
#include "repository/survey.h"
#include "telemetry/log.h"

#include <limits.h>

wk_error *wk_check_model_name(const char *name)
{
    wk_str whole = wk_str_of(name);
    wk_str trimmed = wk_str_trim(whole);
    if (trimmed.len == 0)
        return wk_errorf(WK_INVALID_ARG, "Model name cannot be empty");
    if (strchr(name, '/') || wk_str_eq(trimmed, WK_STR("..")) || wk_str_eq(trimmed, WK_STR(".")))
        return wk_errorf(WK_INVALID_ARG,
                         "invalid model name '%.*s', model name must not contain path traversal "
                         "characters: it is the name of one folder in a repository",
                         WK_STR_ARG(whole));
    if (whole.len > NAME_MAX)
        return wk_errorf(WK_INVALID_ARG,
                         "invalid model name '%.*s': it has %zu bytes, and the limit is %d",
                         WK_STR_ARG(whole), whole.len, NAME_MAX);
    return NULL;
}

wk_str wk_without_last_slashes(const char *path)
{
    wk_str trimmed = wk_str_of(path);
    while (trimmed.len > 1 && wk_str_ends(trimmed, WK_STR("/")))
        trimmed.len--;
    return trimmed;
}

static void repository_free(wk_repository *repository)
{
    wk_arena_fini(&repository->arena);
    free(repository);
}

static wk_repository *repository_new(const char *path, uint32_t mapping_count)
{
    wk_repository *repository = wk_zalloc(sizeof *repository);
    if (!repository)
        return NULL;
    repository->path = wk_arena_text(&repository->arena, wk_without_last_slashes(path));
    repository->mappings = wk_arena_array(&repository->arena, mapping_count, sizeof(wk_mapping));
    if (repository->path && repository->mappings)
        return repository;
    repository_free(repository);
    return NULL;
}

static bool always(void *argument)
{
    (void)argument;
    return true;
}

void wk_repositories_init(wk_repositories *repositories)
{
    *repositories = (wk_repositories){.lock = PTHREAD_RWLOCK_INITIALIZER};
    wk_list_init(&repositories->all);
    wk_list_init(&repositories->surveys);
    repositories->patience.goes_on = always;
}

void wk_repositories_fini(wk_repositories *repositories)
{
    for (wk_list *link; (link = wk_list_pop(&repositories->all));)
        repository_free(WK_CONTAINER_OF(link, wk_repository, link));
    for (wk_list *link; (link = wk_list_pop(&repositories->surveys));)
        wk_survey_free(WK_CONTAINER_OF(link, wk_survey, link));
    pthread_rwlock_destroy(&repositories->lock);
}

static wk_repository *find(const wk_repositories *repositories, const char *path)
{
    wk_list_each (link, &repositories->all) {
        wk_repository *repository = WK_CONTAINER_OF(link, wk_repository, link);
        if (wk_str_eq(wk_str_of(repository->path), wk_without_last_slashes(path)))
            return repository;
    }
    return NULL;
}

static wk_error *open_if_remote(const wk_repositories *repositories, wk_repository *repository)
{
    return wk_path_is_remote(repository->path)
               ? wk_survey_new(repository->path, repositories->patience, &repository->survey)
               : NULL;
}

/* Under the write lock. One that was registered before gets the survey that it had then. */
static void append(wk_repositories *repositories, wk_repository *repository)
{
    wk_list_append(&repositories->all, &repository->link);
    if (!repository->survey)
        return;
    wk_list_each (link, &repositories->surveys) {
        wk_survey *earlier = WK_CONTAINER_OF(link, wk_survey, link);
        if (strcmp(earlier->remote.path, repository->path) == 0) {
            wk_survey_free(repository->survey);
            repository->survey = earlier;
            return;
        }
    }
    wk_list_append(&repositories->surveys, &repository->survey->link);
}

wk_error *wk_repositories_add_options(wk_repositories *repositories, const wk_options *options)
{
    const wk_setting *at = NULL;
    if (!wk_options_next(options, WK_SETTING_REPOSITORY, at) &&
        !wk_options_next(options, WK_SETTING_MODEL_FILE, at))
        return wk_errorf(WK_INVALID_ARG, "--model-repository must be specified");
    while ((at = wk_options_next(options, WK_SETTING_REPOSITORY, at))) {
        if (find(repositories, at->value))
            continue;
        wk_repository *repository = repository_new(at->value, 0);
        if (!repository)
            return wk_error_no_memory();
        wk_error *err = open_if_remote(repositories, repository);
        if (err) {
            repository_free(repository);
            return err;
        }
        append(repositories, repository);
    }
    return NULL;
}

static bool maps_to(const wk_repository *repository, const char *name)
{
    for (uint32_t i = 0; i < repository->mapping_count; i++)
        if (strcmp(repository->mappings[i].name, name) == 0)
            return true;
    return false;
}

bool wk_repositories_map_to(const wk_repositories *repositories, const char *name)
{
    wk_list_each (link, &repositories->all)
        if (maps_to(WK_CONTAINER_OF(link, wk_repository, link), name))
            return true;
    return false;
}

static wk_error *add_mapping(wk_repository *repository, const TRITONSERVER_Parameter *given)
{
    if (given->type != TRITONSERVER_PARAMETER_STRING)
        return wk_errorf(WK_INVALID_ARG,
                         "Mapped model name must be a string, found another type for %s",
                         given->name);
    const char *name = given->value;
    WK_TRY(wk_check_model_name(given->name));
    WK_TRY(wk_check_model_name(name));
    if (maps_to(repository, name))
        return wk_errorf(WK_INVALID_ARG,
                         "failed to register '%s', there is a conflicting mapping for '%s'",
                         repository->path, name);
    wk_mapping mapping = {wk_arena_text(&repository->arena, wk_str_of(given->name)),
                          wk_arena_text(&repository->arena, wk_str_of(name))};
    if (!mapping.folder || !mapping.name)
        return wk_error_no_memory();
    repository->mappings[repository->mapping_count++] = mapping;
    return NULL;
}

static wk_error *admit(wk_repositories *repositories, wk_repository *repository)
{
    if (find(repositories, repository->path))
        return wk_errorf(WK_ALREADY_EXISTS, "model repository '%s' has already been registered",
                         repository->path);
    for (uint32_t i = 0; i < repository->mapping_count; i++) {
        const char *name = repository->mappings[i].name;
        if (wk_repositories_map_to(repositories, name))
            return wk_errorf(WK_ALREADY_EXISTS,
                             "failed to register '%s', there is a conflicting mapping for '%s'",
                             name, name);
    }
    append(repositories, repository);
    return NULL;
}

static wk_error *find_if_remote(const wk_repositories *repositories, wk_repository *repository)
{
    wk_error *err = open_if_remote(repositories, repository);
    if (!err && repository->survey)
        err = wk_survey_look(repository->survey, NULL, NULL, NULL);
    if (err && err->code != WK_UNAVAILABLE)
        err->code = WK_INVALID_ARG;
    return wk_error_wrap(err, "failed to register, repository not found");
}

wk_error *wk_repositories_register(wk_repositories *repositories, const char *path,
                                   const TRITONSERVER_Parameter *const *mappings,
                                   uint32_t mapping_count)
{
    if (mapping_count && !mappings)
        return wk_errorf(WK_INVALID_ARG,
                         "model mappings are not provided while mapping count is non-zero");
    if (!wk_path_is_remote(path) && !wk_path_is_folder(path))
        return wk_errorf(WK_INVALID_ARG, "failed to register '%s', repository not found", path);
    wk_repository *repository = repository_new(path, mapping_count);
    if (!repository)
        return wk_error_no_memory();
    wk_error *err = find_if_remote(repositories, repository);
    for (uint32_t i = 0; i < mapping_count && !err; i++)
        err = add_mapping(repository, mappings[i]);
    if (!err) {
        pthread_rwlock_wrlock(&repositories->lock);
        err = admit(repositories, repository);
        pthread_rwlock_unlock(&repositories->lock);
    }
    if (err && repository->survey)
        wk_survey_free(repository->survey);
    if (err)
        repository_free(repository);
    else
        WK_LOG_INFO("Model repository registered: %s", path);
    return err;
}

wk_error *wk_repositories_unregister(wk_repositories *repositories, const char *path)
{
    pthread_rwlock_wrlock(&repositories->lock);
    wk_repository *repository = find(repositories, path);
    if (repository)
        wk_list_remove(&repository->link);
    pthread_rwlock_unlock(&repositories->lock);
    if (!repository)
        return wk_errorf(WK_INVALID_ARG, "failed to unregister '%s', repository not found", path);
    repository_free(repository);
    WK_LOG_INFO("Model repository unregistered: %s", path);
    return NULL;
}
