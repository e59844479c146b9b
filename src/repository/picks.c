/* picks.c: see picks.h. */
#include "repository/picks.h"

#include "repository/plan.h"

wk_error *wk_picks_make(const wk_config *config, wk_objects objects, wk_picks *out)
{
    *out = (wk_picks){.versions = calloc(objects.count + 1, sizeof *out->versions)};
    if (!out->versions)
        return wk_error_no_memory();
    for (size_t i = 0; i < objects.count; i++) {
        int64_t version;
        if (wk_key_version(objects.items[i].key, &version) &&
            (!out->count || out->versions[out->count - 1] != version))
            out->versions[out->count++] = version;
    }
    const Inference__ModelConfig *message = config ? wk_config_message(config) : NULL;
    if (message && message->model_repository_agents && message->model_repository_agents->n_agents)
        return NULL;
    size_t kept = wk_plan_pick(message ? message->version_policy : NULL, out->versions, out->count);
    if (kept)
        out->count = kept;
    return NULL;
}

bool wk_picks_include(const wk_picks *picks, int64_t version)
{
    for (size_t i = 0; i < picks->count; i++)
        if (picks->versions[i] == version)
            return true;
    return false;
}
