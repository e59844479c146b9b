/* members.c: see members.h. */
#include "repository/members.h"

static bool uses(wk_record *record, void *name)
{
    return wk_origin_uses(record->origin, name);
}

typedef struct {
    const wk_catalog *catalog;
    const wk_record *changed;
} change;

/* By names alone, ensembles in two namespaces could mark each other for ever. */
static bool may_run(const change *self, const wk_record *ensemble,
                    const Inference__ModelEnsembling__Step *step)
{
    if (strcmp(step->model_name, self->changed->name) != 0)
        return false;
    const char *preferred = *step->model_namespace ? step->model_namespace : ensemble->name_space;
    const wk_record *nearest = wk_catalog_find(self->catalog, step->model_name, preferred);
    return !nearest || nearest == self->changed || !wk_record_holds_its_name(nearest);
}

static bool mark_if_affected(wk_record *record, void *context)
{
    const Inference__ModelEnsembling *ensemble =
        record->origin ? wk_ensemble_of(record->origin->config) : NULL;
    for (size_t i = 0; ensemble && i < ensemble->n_step; i++)
        if (may_run(context, record, ensemble->step[i]))
            record->needs_review = true;
    return false;
}

void wk_members_note_change(wk_catalog *catalog, const wk_record *changed)
{
    wk_catalog_visit(catalog, NULL, mark_if_affected, &(change){catalog, changed});
}

bool wk_members_include(wk_catalog *catalog, const char *name)
{
    return wk_catalog_visit(catalog, NULL, uses, (void *)name);
}
