/* groups.c: see groups.h. */
#include "config/groups.h"

#include "config/internal.h"

wk_error *wk_config_adopt_groups(wk_config *config, const wk_config *from)
{
    Inference__ModelConfig *model = config->model;
    const Inference__ModelConfig *source = from->model;
    model->n_instance_group = 0;
    model->instance_group = NULL;
    for (size_t i = 0; i < source->n_instance_group; i++) {
        wk_value group = {.message =
                              wk_message_copy(&config->arena, &source->instance_group[i]->base)};
        WK_TRY(group.message ? wk_config_put(config, model, "instance_group", group)
                             : wk_error_no_memory());
    }
    if (!source->version_policy)
        return NULL;
    model->version_policy = wk_message_copy(&config->arena, &source->version_policy->base);
    return model->version_policy ? NULL : wk_error_no_memory();
}

static bool same_message(const wk_message *a, const wk_message *b);

static bool same_value(const wk_field *field, wk_value a, wk_value b)
{
    switch (wk_field_kind_of(field)) {
    case WK_FIELD_STRING:
        return strcmp(a.text, b.text) == 0;
    case WK_FIELD_MESSAGE:
        return same_message(a.message, b.message);
    default:
        return a.natural == b.natural;
    }
}

static bool same_field(const wk_message *a, const wk_message *b, const wk_field *field)
{
    size_t count = wk_field_count(a, field);
    bool is_same = count == wk_field_count(b, field);
    for (size_t i = 0; i < count && is_same; i++)
        is_same = same_value(field, wk_field_get(a, field, i), wk_field_get(b, field, i));
    return is_same;
}

static bool same_message(const wk_message *a, const wk_message *b)
{
    for (const wk_field *field = NULL; (field = wk_field_after(a->descriptor, field));)
        if (!same_field(a, b, field))
            return false;
    return true;
}

bool wk_config_same_groups(const wk_config *a, const wk_config *b)
{
    const wk_message *first = &a->model->base;
    const wk_message *second = &b->model->base;
    return same_field(first, second, wk_field_named(first->descriptor, WK_STR("instance_group"))) &&
           same_field(first, second, wk_field_named(first->descriptor, WK_STR("version_policy")));
}

bool wk_groups_are_alike(const Inference__ModelInstanceGroup *a,
                         const Inference__ModelInstanceGroup *b)
{
    Inference__ModelInstanceGroup renamed = *b;
    renamed.name = a->name;
    renamed.count = a->count;
    return same_message(&a->base, &renamed.base);
}
