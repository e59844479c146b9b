/* scan.c: see scan.h. */
#include "repository/scan.h"

#include "base/file.h"
#include "base/problems.h"
#include "repository/survey.h"
#include "telemetry/log.h"

#include <errno.h>

bool wk_folder_is_stray(const char *name)
{
    static const char *const strays[] = {"lost+found",   "__MACOSX", "__pycache__",
                                         "$RECYCLE.BIN", "@eaDir",   "System Volume Information"};
    for (size_t i = 0; i < WK_COUNT_OF(strays); i++)
        if (strcmp(name, strays[i]) == 0)
            return true;
    return false;
}

bool wk_location_keep(wk_location *location, wk_arena *arena)
{
    const char **texts[] = {&location->name, &location->name_space, &location->folder,
                            &location->file, &location->path,       &location->other_place};
    for (size_t i = 0; i < WK_COUNT_OF(texts); i++) {
        if (!*texts[i])
            continue;
        *texts[i] = wk_arena_text(arena, wk_str_of(*texts[i]));
        if (!*texts[i])
            return false;
    }
    return true;
}

/* How many sort before this model. */
static uint32_t place_of(const wk_locations *all, const char *name, const char *name_space)
{
    uint32_t low = 0;
    for (uint32_t high = all->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        const wk_location *at = &all->items[middle];
        if (wk_compare_ids(at->name, at->name_space, name, name_space) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const wk_location *wk_locations_find(const wk_locations *locations, const char *name,
                                     const char *name_space)
{
    uint32_t place = place_of(locations, name, name_space);
    if (place == locations->count)
        return NULL;
    const wk_location *at = &locations->items[place];
    return wk_compare_ids(at->name, at->name_space, name, name_space) == 0 ? at : NULL;
}

/* Copies found's strings. */
static wk_error *add(wk_locations *all, wk_location found)
{
    wk_location *items =
        wk_arena_make_room(&all->arena, all->items, sizeof found, all->count, &all->capacity);
    if (!items)
        return wk_error_no_memory();
    all->items = items;
    if (!wk_location_keep(&found, &all->arena))
        return wk_error_no_memory();

    uint32_t place = place_of(all, found.name, found.name_space);
    if (wk_locations_find(all, found.name, found.name_space)) {
        items[place].other_place = found.path;
        return NULL;
    }
    memmove(items + place + 1, items + place, (all->count++ - place) * sizeof found);
    items[place] = found;
    return NULL;
}

bool wk_name_suggests_model(wk_str name)
{
    int64_t version;
    return wk_str_to_i64(name, &version) || wk_str_starts(name, WK_STR("config")) ||
           wk_str_starts(name, WK_STR("model.")) || wk_str_ends(name, WK_STR(".onnx"));
}

/* Someone's notes or scripts, as opposed to a model with a mistake in it. What cannot be read
 * may be a model, and its load will say what is wrong. */
static bool holds_no_model(const char *folder)
{
    wk_listing listing;
    wk_error *err = wk_folder_list(folder, &listing);
    bool holds_none = !err;
    wk_error_free(err);
    for (size_t i = 0; i < listing.count && holds_none; i++)
        holds_none = !wk_name_suggests_model(wk_str_of(listing.names[i]));
    wk_listing_fini(&listing);
    return holds_none;
}

typedef struct {
    const wk_repositories *repositories;
    const wk_options *options;
    const char *only;
    wk_locations *all;
    bool is_for_load;
    /* For the entry of a remote repository that is being added. */
    const wk_repository *repository;
    const wk_sighting *sighting;
    bool is_unconfirmed;
} scanner;

static bool is_sought(const scanner *self, const char *name)
{
    return !self->only || strcmp(self->only, name) == 0;
}

static void ignore(wk_locations *all, const char *path, const char *why)
{
    wk_buf_addf(&all->warnings, "'%s' is ignored: %s", path, why);
    wk_buf_add_char(&all->warnings, '\0');
}

/* mapped_name is NULL for a model that has its folder's. */
static wk_error *add_entry(const scanner *self, const wk_repository *repository, const char *name,
                           const char *mapped_name)
{
    char *path = wk_strf("%s/%s", repository->path, name);
    if (!path)
        return wk_error_no_memory();
    const wk_sighting *seen = self->sighting;
    bool is_folder = seen ? seen->is_folder : wk_path_is_folder(path);
    wk_error *err = NULL;
    if (strcmp(name, "config.pbtxt") == 0)
        ignore(self->all, path,
               "a model repository is the folder that holds the models' folders, so perhaps its "
               "parent was meant");
    else if (!is_folder && wk_str_ends(wk_str_of(name), WK_STR(".onnx")))
        ignore(self->all, path,
               "in a repository it belongs at NAME/1/model.onnx. 'whelk serve FILE' serves it "
               "where it is");
    else if (wk_folder_is_stray(name) || (!is_folder && (seen || wk_path_exists(path))))
        WK_LOG_VERBOSE("'%s' is not a model", path);
    else if (seen ? !seen->holds_model : holds_no_model(path))
        ignore(self->all, path, "it has neither a config.pbtxt nor a version folder such as '1'");
    else
        err = add(self->all,
                  (wk_location){.name = mapped_name ? mapped_name : name,
                                .name_space = self->options->namespacing ? repository->path : "",
                                .folder = path,
                                .path = path,
                                .is_mapped = mapped_name != NULL,
                                .remote = seen ? &repository->survey->remote : NULL,
                                .listed_stamp = seen ? seen->stamp : 0,
                                .is_unconfirmed = self->is_unconfirmed});
    free(path);
    return err;
}

/* A mapping takes its folder's own name away, and has its new name to itself. */
static wk_error *add_under_its_names(const scanner *self, const wk_repository *repository,
                                     const char *folder)
{
    bool is_mapped = false;
    for (uint32_t i = 0; i < repository->mapping_count; i++) {
        const wk_mapping *mapping = &repository->mappings[i];
        if (strcmp(mapping->folder, folder) != 0)
            continue;
        is_mapped = true;
        if (is_sought(self, mapping->name))
            WK_TRY(add_entry(self, repository, folder, mapping->name));
    }
    if (is_mapped || !is_sought(self, folder) || wk_repositories_map_to(self->repositories, folder))
        return NULL;
    return add_entry(self, repository, folder, NULL);
}

static wk_error *add_sighting(const wk_sighting *sighting, bool is_confirmed, void *context)
{
    scanner *self = context;
    self->sighting = sighting;
    self->is_unconfirmed = !is_confirmed;
    return add_under_its_names(self, self->repository, sighting->name);
}

/* For one model, only its folder is listed. */
static wk_error *add_remote(scanner self, const wk_repository *repository)
{
    const char *folder = self.only;
    if (folder && (!*folder || *folder == '.' || strchr(folder, '/')))
        return NULL;
    for (uint32_t i = 0; self.only && i < repository->mapping_count; i++)
        if (strcmp(repository->mappings[i].name, self.only) == 0)
            folder = repository->mappings[i].folder;
    self.repository = repository;
    return self.is_for_load ? wk_survey_look(repository->survey, folder, add_sighting, &self)
                            : wk_survey_glance(repository->survey, folder, add_sighting, &self);
}

static wk_error *add_repository(const scanner *self, const wk_repository *repository)
{
    const char *path = repository->path;
    if (repository->survey)
        return add_remote(*self, repository);
    WK_TRY(wk_error_wrap(wk_path_check_readable(path), "model repository"));
    wk_listing listing;
    wk_error *err = wk_error_wrap(wk_folder_list(path, &listing), "model repository");
    for (size_t i = 0; i < listing.count && !err; i++)
        err = add_under_its_names(self, repository, listing.names[i]);
    wk_listing_fini(&listing);
    return err;
}

static wk_error *add_file(const scanner *self, const char *path)
{
    wk_arena *arena = &self->all->arena;
    /* A SavedModel's folder may be given as "." or "..", which are no names for a model. */
    wk_str given = wk_without_last_slashes(path);
    char *real = wk_str_ends(given, WK_STR(".")) ? realpath(path, NULL) : NULL;
    const char *whole = wk_arena_text(arena, real ? wk_str_of(real) : given);
    free(real);
    if (!whole)
        return wk_error_no_memory();
    const char *file = wk_path_name(whole);
    const char *dot = strrchr(file, '.');
    wk_str name = dot && dot > file ? (wk_str){file, (size_t)(dot - file)} : wk_str_of(file);
    wk_str folder = file == whole ? WK_STR(".") : (wk_str){whole, (size_t)(file - whole - 1)};
    wk_location found = {.name = wk_arena_text(arena, name),
                         .name_space = "",
                         .folder = wk_arena_text(arena, folder),
                         .file = file,
                         .path = whole};
    if (!found.name || !found.folder)
        return wk_error_no_memory();
    if (!is_sought(self, found.name))
        return NULL;
    if (!wk_path_exists(path))
        return wk_errorf(WK_NOT_FOUND, "cannot read model file '%s': %s", path, strerror(errno));
    return add(self->all, found);
}

/* Takes both. */
static wk_error *first_of(wk_error *first, wk_error *second)
{
    second = wk_problem(second);
    if (!first)
        return second;
    wk_error_free(second);
    return first;
}

static wk_error *scan(wk_repositories *repositories, const scanner *self)
{
    wk_error *err = NULL;
    pthread_rwlock_rdlock(&repositories->lock);
    wk_list_each (link, &repositories->all)
        err = first_of(err, add_repository(self, WK_CONTAINER_OF(link, wk_repository, link)));
    pthread_rwlock_unlock(&repositories->lock);
    for (const wk_setting *at = NULL;
         (at = wk_options_next(self->options, WK_SETTING_MODEL_FILE, at));)
        err = first_of(err, add_file(self, at->value));
    return err;
}

wk_error *wk_scan_for_load(wk_repositories *repositories, const wk_options *options,
                           const char *only, wk_locations *out)
{
    return scan(repositories, &(scanner){repositories, options, only, out, .is_for_load = true});
}

wk_error *wk_scan_repositories(wk_repositories *repositories, const wk_options *options,
                               const char *only, wk_locations *out)
{
    return scan(repositories, &(scanner){repositories, options, only, out, .is_for_load = false});
}

void wk_locations_warn(const wk_locations *locations, const wk_buf *known)
{
    for (wk_str rest = wk_buf_str(&locations->warnings); rest.len;) {
        wk_str warning = wk_str_cut(&rest, '\0');
        if (!known || !known->len || !memmem(known->ptr, known->len, warning.ptr, warning.len))
            WK_LOG_WARNING("%.*s", (int)warning.len, warning.ptr);
    }
}

void wk_locations_fini(wk_locations *locations)
{
    wk_arena_fini(&locations->arena);
    wk_buf_fini(&locations->warnings);
    *locations = (wk_locations){0};
}
