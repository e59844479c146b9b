/* subject.c: see subject.h. */
#include "check/subject.h"

#include "base/suggest.h"

#include <inttypes.h>

typedef Inference__ModelEnsembling__Step ensemble_step;

wk_error *wk_subjects_unknown(const wk_subjects *all, const char *name)
{
    wk_suggestion suggestion = {.wrong = wk_str_of(name)};
    for (uint32_t i = 0; i < all->locations.count; i++)
        wk_suggestion_offer(&suggestion, all->locations.items[i].name);
    wk_error *err = wk_errorf(WK_NOT_FOUND, "no repository has a model '%s'", name);
    return wk_suggestion_likely(&suggestion)
               ? wk_error_append(err, "; did you mean '%s'?", suggestion.nearest)
               : wk_error_append(err, "; add it, or name its repository too");
}

wk_error *wk_subjects_find(const wk_subjects *all, const wk_subject *ensemble,
                           const ensemble_step *step, wk_subject **out)
{
    const char *preferred =
        *step->model_namespace ? step->model_namespace : ensemble->location->name_space;
    size_t count = 0;
    *out = NULL;
    for (uint32_t i = 0; i < all->locations.count; i++) {
        if (strcmp(all->locations.items[i].name, step->model_name) != 0)
            continue;
        *out = &all->items[i];
        if (strcmp(all->locations.items[i].name_space, preferred) == 0)
            return NULL;
        count++;
    }
    if (count == 1)
        return NULL;
    *out = NULL;
    return count ? wk_errorf(WK_INVALID_ARG,
                             "%zu other repositories have a model of that name; put the ensemble "
                             "in the one that is meant",
                             count)
                 : wk_subjects_unknown(all, step->model_name);
}

static wk_error *no_such_version(const wk_subject *member, int64_t version)
{
    wk_error *err =
        wk_errorf(WK_NOT_FOUND, "version %" PRId64 " would not be served, only", version);
    for (size_t i = 0; i < member->version_count; i++)
        err = wk_error_append(err, "%s %" PRId64, i ? "," : "", member->versions[i].number);
    return wk_error_append(err, "; change model_version, or that model's version_policy");
}

wk_error *wk_subjects_give_member(void *search, const ensemble_step *step, const wk_config **out)
{
    const wk_member_search *self = search;
    *out = NULL;
    if (!*step->model_name)
        return NULL; /* a rule says so */
    wk_subject *member;
    wk_error *absence = wk_subjects_find(self->all, self->ensemble, step, &member);
    if (!member)
        return absence;
    if (member->progress == WK_CHECKING)
        return wk_errorf(WK_INVALID_ARG, "circular dependency between ensembles: that one runs "
                                         "this one in turn; take out one of the steps");
    if (wk_findings_have_error(&member->findings))
        return wk_errorf(WK_INVALID_ARG, "that model has errors; mend those first");

    size_t at = member->version_count;
    while (at && step->model_version != WK_ANY_VERSION &&
           step->model_version != member->versions[at - 1].number)
        at--;
    if (at == 0)
        return no_such_version(member, step->model_version);
    if (member->versions[at - 1].has_tensors)
        *out = member->versions[at - 1].config;
    return NULL;
}

void wk_subjects_fini(wk_subjects *all)
{
    for (uint32_t i = 0; all->items && i < all->locations.count; i++) {
        wk_subject *subject = &all->items[i];
        for (size_t at = 0; at < subject->version_count; at++)
            wk_config_free(subject->versions[at].config);
        free(subject->versions);
        wk_findings_fini(&subject->findings);
        wk_plan_fini(&subject->plan);
    }
    free(all->items);
    wk_locations_fini(&all->locations);
}
