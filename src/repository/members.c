/* members.c: see members.h. */
#include "repository/members.h"

static bool uses(wk_record *record, void *name)
{
    return wk_origin_uses(record->origin, name);
}

static bool mark_if_it_uses(wk_record *record, void *name)
{
    if (uses(record, name))
        record->needs_review = true;
    return false;
}

void wk_members_note_change(wk_catalog *catalog, const char *name)
{
    wk_catalog_visit(catalog, NULL, mark_if_it_uses, (void *)name);
}

bool wk_members_include(wk_catalog *catalog, const char *name)
{
    return wk_catalog_visit(catalog, NULL, uses, (void *)name);
}
