/* repositories.h: the folders in which a server looks for models. Thread: any. */
#pragma once

#include "base/list.h"
#include "model/options.h"
#include "model/parameter.h"
#include "repository/storage_module.h"

#include <pthread.h>

/* A folder of a repository that is served under another name. */
typedef struct {
    const char *folder;
    const char *name;
} wk_mapping;

typedef struct {
    wk_list link;
    wk_arena arena;
    const char *path;         /* with no slash at its end */
    struct wk_survey *survey; /* for one in object storage; else NULL */
    wk_mapping *mappings;
    uint32_t mapping_count;
} wk_repository;

typedef struct {
    pthread_rwlock_t lock;
    wk_list all;     /* lock */
    wk_list surveys; /* lock; kept to the end, since models outlive an unregistered repository */
    wk_patience patience; /* for those; set before any is added */
} wk_repositories;

void wk_repositories_init(wk_repositories *repositories);
void wk_repositories_fini(wk_repositories *repositories);

/* Adds those that the options name, each once. Fails if they name no repository and no file. */
WK_NODISCARD wk_error *wk_repositories_add_options(wk_repositories *repositories,
                                                   const wk_options *options);

/* Copies its arguments. Each mapping is named after a folder, and its value is the model's name. */
WK_NODISCARD wk_error *wk_repositories_register(wk_repositories *repositories, const char *path,
                                                const TRITONSERVER_Parameter *const *mappings,
                                                uint32_t mapping_count);
WK_NODISCARD wk_error *wk_repositories_unregister(wk_repositories *repositories, const char *path);

/* Under the lock: whether a mapping gives some folder this name. */
bool wk_repositories_map_to(const wk_repositories *repositories, const char *name);

/* A model's name is one that a folder in a repository could have. */
WK_NODISCARD wk_error *wk_check_model_name(const char *name);

wk_str wk_without_last_slashes(const char *path);
