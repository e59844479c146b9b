/* origin.c: see origin.h. */
#include "repository/origin.h"

#include "repository/plan.h"
#include "repository/temp_folder.h"

wk_error *wk_origin_read(const wk_options *options, const wk_location *location,
                         const wk_config *config, wk_stamp stamp, wk_origin **out)
{
    *out = NULL;
    if (config)
        WK_TRY(wk_plan_check_place(location));
    wk_origin *origin = wk_zalloc(sizeof *origin);
    if (!origin)
        return wk_error_no_memory();
    origin->references = 1;
    origin->location = *location;
    origin->stamp = stamp;
    wk_error *err = config ? wk_config_copy(config, &origin->config)
                           : wk_plan_read_config(options, location, &origin->config);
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
    wk_config_free(origin->config);
    wk_arena_fini(&origin->arena);
    free(origin);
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
