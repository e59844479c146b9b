/* origin.c: see origin.h. */
#include "repository/origin.h"

#include "repository/plan.h"
#include "repository/temp_folder.h"

static wk_error *download(wk_origin *origin, const wk_options *options, const wk_config *config)
{
    WK_TRY(wk_download_model(options, &origin->location, config, &origin->download));
    origin->location.listed_stamp = wk_objects_stamp(origin->download->objects);
    origin->location.is_unconfirmed = false;
    origin->stamp = wk_stamp_model(&origin->location);
    return NULL;
}

wk_error *wk_origin_read(const wk_options *options, const wk_location *location,
                         const wk_config *config, wk_stamp stamp, wk_origin **out)
{
    *out = NULL;
    if (config || location->remote)
        WK_TRY(wk_plan_check_place(location));
    wk_origin *origin = wk_zalloc(sizeof *origin);
    if (!origin)
        return wk_error_no_memory();
    origin->references = 1;
    origin->location = *location;
    origin->stamp = stamp;
    wk_error *err = location->remote ? download(origin, options, config) : NULL;
    wk_location local = wk_download_view(origin->download, location);
    if (!err)
        err = config ? wk_config_copy(config, &origin->config)
                     : wk_plan_read_config(options, &local, &origin->config);
    err = wk_download_reword(origin->download, err);
    if (!err && !wk_location_keep(&origin->location, &origin->arena))
        err = wk_error_no_memory();
    if (err)
        wk_origin_unref(origin);
    else
        *out = origin;
    return err;
}

wk_error *wk_origin_of_upload(const char *name, const char *name_space, const wk_config *config,
                              char *folder, wk_origin **out)
{
    wk_location location = {
        .name = name, .name_space = name_space, .folder = folder, .path = folder};
    wk_error *err = wk_origin_read(NULL, &location, config, wk_stamp_model(&location), out);
    if (*out)
        (*out)->upload = folder;
    else
        wk_temp_folder_free(folder);
    return err;
}

wk_origin *wk_origin_ref(wk_origin *origin)
{
    if (origin)
        origin->references++;
    return origin;
}

void wk_origin_unref(wk_origin *origin)
{
    if (!origin || --origin->references > 0)
        return;
    wk_temp_folder_free(origin->upload);
    wk_download_unref(origin->download);
    wk_config_free(origin->config);
    wk_arena_fini(&origin->arena);
    free(origin);
}

uint64_t wk_origin_stamp_version(const wk_origin *origin, int64_t version)
{
    return origin->download
               ? origin->stamp.shared + wk_objects_stamp_version(origin->download->objects, version)
               : wk_stamp_version(&origin->location, &origin->stamp, version);
}

const Inference__ModelEnsembling *wk_ensemble_of(const wk_config *config)
{
    const Inference__ModelConfig *message = config ? wk_config_message(config) : NULL;
    return message && message->scheduling_choice_case ==
                          INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING
               ? message->ensemble_scheduling
               : NULL;
}

bool wk_origin_uses(const wk_origin *origin, const char *name)
{
    const Inference__ModelEnsembling *ensemble = origin ? wk_ensemble_of(origin->config) : NULL;
    for (size_t i = 0; ensemble && i < ensemble->n_step; i++)
        if (strcmp(ensemble->step[i]->model_name, name) == 0)
            return true;
    return false;
}
