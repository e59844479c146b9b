/* scan.c: see scan.h. */
#include "repository/scan.h"

#include "base/file.h"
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

/* Copies name, folder and path. Borrows file, which is NULL unless path names one. */
static wk_error *add(wk_locations *all, wk_str name, wk_str folder, const char *file,
                     const char *path)
{
    wk_location found = {.name = wk_arena_text(&all->arena, name),
                         .folder = wk_arena_text(&all->arena, folder),
                         .file = file,
                         .path = wk_arena_text(&all->arena, wk_str_of(path))};
    wk_location *items =
        wk_arena_make_room(&all->arena, all->items, sizeof found, all->count, &all->capacity);
    if (!items)
        return wk_error_no_memory();
    all->items = items;
    if (!found.name || !found.folder || !found.path)
        return wk_error_no_memory();

    uint32_t place = all->count;
    while (place > 0 && strcmp(items[place - 1].name, found.name) > 0)
        place--;
    if (place > 0 && strcmp(items[place - 1].name, found.name) == 0) {
        items[place - 1].other_place = found.path;
        return NULL;
    }
    memmove(items + place + 1, items + place, (all->count++ - place) * sizeof found);
    items[place] = found;
    return NULL;
}

/* Someone's notes or scripts, as opposed to a model with a mistake in it. What cannot be read
 * may be a model, and its load will say what is wrong. */
static bool holds_no_model(const char *folder)
{
    wk_listing listing;
    wk_error *err = wk_folder_list(folder, &listing);
    bool holds_none = !err;
    wk_error_free(err);
    for (size_t i = 0; i < listing.count && holds_none; i++) {
        wk_str name = wk_str_of(listing.names[i]);
        int64_t version;
        holds_none = !wk_str_to_i64(name, &version) && !wk_str_starts(name, WK_STR("config")) &&
                     !wk_str_starts(name, WK_STR("model.")) && !wk_str_ends(name, WK_STR(".onnx"));
    }
    wk_listing_fini(&listing);
    return holds_none;
}

static wk_error *add_entry(wk_locations *all, wk_str repository, const char *name)
{
    char *path = wk_strf("%.*s/%s", (int)repository.len, repository.ptr, name);
    if (!path)
        return wk_error_no_memory();
    wk_error *err = NULL;
    if (strcmp(name, "config.pbtxt") == 0)
        WK_LOG_WARNING("'%s' is ignored: a model repository is the folder that holds the models' "
                       "folders, so perhaps its parent was meant",
                       path);
    else if (!wk_path_is_folder(path) && wk_str_ends(wk_str_of(name), WK_STR(".onnx")))
        WK_LOG_WARNING("'%s' is ignored: in a repository it belongs at NAME/1/model.onnx. "
                       "'whelk serve FILE' serves it where it is",
                       path);
    else if (wk_folder_is_stray(name) || (wk_path_exists(path) && !wk_path_is_folder(path)))
        WK_LOG_VERBOSE("'%s' is not a model", path);
    else if (holds_no_model(path))
        WK_LOG_WARNING("'%s' is ignored: it has neither a config.pbtxt nor a version folder such "
                       "as '1'",
                       path);
    else
        err = add(all, wk_str_of(name), wk_str_of(path), NULL, path);
    free(path);
    return err;
}

static wk_str without_last_slashes(const char *path)
{
    wk_str trimmed = wk_str_of(path);
    while (trimmed.len > 1 && wk_str_ends(trimmed, WK_STR("/")))
        trimmed.len--;
    return trimmed;
}

static wk_error *add_repository(wk_locations *all, const char *path)
{
    if (strstr(path, "://"))
        return wk_errorf(WK_UNSUPPORTED,
                         "model repository '%s': whelk reads local folders only. Copy or mount it "
                         "first",
                         path);
    WK_TRY(wk_error_wrap(wk_path_check_readable(path), "model repository"));
    wk_listing listing;
    wk_error *err = wk_error_wrap(wk_folder_list(path, &listing), "model repository");
    for (size_t i = 0; i < listing.count && !err; i++)
        err = add_entry(all, without_last_slashes(path), listing.names[i]);
    wk_listing_fini(&listing);
    return err;
}

static wk_error *add_file(wk_locations *all, const char *path)
{
    if (!wk_path_exists(path))
        return wk_errorf(WK_NOT_FOUND, "cannot read model file '%s': %s", path, strerror(errno));
    const char *whole = wk_arena_text(&all->arena, without_last_slashes(path));
    if (!whole)
        return wk_error_no_memory();
    const char *file = wk_path_name(whole);
    const char *dot = strrchr(file, '.');
    wk_str name = dot && dot > file ? (wk_str){file, (size_t)(dot - file)} : wk_str_of(file);
    wk_str folder = file == whole ? WK_STR(".") : (wk_str){whole, (size_t)(file - whole - 1)};
    return add(all, name, folder, file, whole);
}

wk_error *wk_scan(const wk_options *options, wk_locations *out)
{
    *out = (wk_locations){0};
    const wk_setting *at = NULL;
    if (!wk_options_next(options, WK_SETTING_REPOSITORY, at) &&
        !wk_options_next(options, WK_SETTING_MODEL_FILE, at))
        return wk_errorf(WK_INVALID_ARG, "--model-repository must be specified");
    while ((at = wk_options_next(options, WK_SETTING_REPOSITORY, at)))
        WK_TRY(add_repository(out, at->value));
    while ((at = wk_options_next(options, WK_SETTING_MODEL_FILE, at)))
        WK_TRY(add_file(out, at->value));
    return NULL;
}

void wk_locations_fini(wk_locations *locations)
{
    wk_arena_fini(&locations->arena);
    *locations = (wk_locations){0};
}
