/* regroup.c: changes a model's instances while it serves. The new ones are warm and at work before
 * any old one leaves. Any thread may be reading the model's config, so that is replaced, not
 * changed, and kept; a model that returns to earlier groups gets the earlier config back. */
#include "model/model.h"

#include "config/groups.h"
#include "model/instance.h"
#include "telemetry/log.h"

/* After this many different configs, a load starts afresh and so frees them. */
#define MAX_OTHER_CONFIGS 64

typedef struct {
    wk_config *config;
    bool owns_config; /* it is none of the model's */
    bool moved_to_cpu;
    wk_instance **instances; /* all that config asks for */
    uint32_t count;
    wk_instance **added; /* of those, the ones that the model lacks; owned */
    uint32_t added_count;
    wk_instance **removed;
    uint32_t removed_count;
} plan;

static void plan_fini(plan *self)
{
    wk_instances_free(self->added, self->added_count);
    free((void *)self->instances);
    free((void *)self->added);
    free((void *)self->removed);
    if (self->owns_config)
        wk_config_free(self->config);
}

static wk_error *choose_config(plan *self, const wk_model *model, const wk_config *placed)
{
    self->config = model->config;
    for (uint32_t i = 0; !wk_config_same_groups(self->config, placed); i++) {
        if (i == model->other_config_count) {
            WK_TRY(wk_config_copy(model->config, &self->config));
            self->owns_config = true;
            return wk_config_adopt_groups(self->config, placed);
        }
        self->config = model->other_configs[i];
    }
    return NULL;
}

/* Puts an instance of the model's in place of each planned one that it can stand for. */
static void keep_alike(plan *self, bool needs_same_name)
{
    for (uint32_t i = 0; i < self->count; i++)
        for (uint32_t old = 0; self->added[i] && old < self->removed_count; old++) {
            wk_instance *kept = self->removed[old];
            if (!kept || (needs_same_name && strcmp(kept->name, self->added[i]->name) != 0) ||
                kept->device != self->added[i]->device ||
                !wk_groups_are_alike(kept->group, self->added[i]->group))
                continue;
            wk_instances_free(&self->added[i], 1);
            self->added[i] = self->removed[old] = NULL;
            self->instances[i] = kept;
        }
}

/* Drops the NULLs, and returns the new count. */
static uint32_t close_ranks(wk_instance **instances, uint32_t count)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i++)
        if (instances[i])
            instances[kept++] = instances[i];
    return kept;
}

static wk_instance **copy_of(wk_instance *const *instances, uint32_t count)
{
    size_t size = count * sizeof(wk_instance *);
    void *copy = malloc(size);
    return (wk_instance **)(copy ? memcpy(copy, (const void *)instances, size) : NULL);
}

/* After a failure too, plan_fini cleans up. */
static wk_error *plan_init(plan *self, wk_model *model, const wk_config *config)
{
    *self = (plan){0};
    wk_config *placed;
    WK_TRY(wk_config_copy(config, &placed));
    wk_error *err = wk_model_place_instances(model, placed, &self->moved_to_cpu);
    if (!err)
        err = choose_config(self, model, placed);
    wk_config_free(placed);
    WK_TRY(err);

    WK_TRY(wk_instances_plan(model, wk_config_message(self->config), &self->added,
                             &self->added_count));
    self->count = self->added_count;
    self->instances = copy_of(self->added, self->count);
    self->removed_count = model->instance_count;
    self->removed = copy_of(model->instances, model->instance_count);
    if (!self->instances || !self->removed)
        return wk_error_no_memory();
    keep_alike(self, true);
    keep_alike(self, false);
    self->added_count = close_ranks(self->added, self->added_count);
    self->removed_count = close_ranks(self->removed, self->removed_count);
    return NULL;
}

static bool is_out_of_room(const plan *self, const wk_model *model)
{
    return self->owns_config && model->other_config_count == MAX_OTHER_CONFIGS;
}

bool wk_model_can_regroup(const wk_model *model, const wk_config *config)
{
    if (!model->backend)
        return false;
    plan trial;
    wk_error *err = plan_init(&trial, (wk_model *)model, config); /* only to name their owner */
    bool changes = trial.added_count || trial.removed_count;
    /* A decoupled model answers long after execute returns, so no instance is known to be free. */
    bool can = !err && (!changes || model->scheduler->kind->add_instances) &&
               !(trial.removed_count && model->info.decoupled) && !is_out_of_room(&trial, model);
    plan_fini(&trial);
    wk_error_free(err); /* the load that follows reports it */
    return can;
}

static void switch_config(wk_model *model, plan *self)
{
    uint32_t place = 0;
    while (place < model->other_config_count && model->other_configs[place] != self->config)
        place++;
    model->other_config_count += self->owns_config;
    self->owns_config = false;
    model->other_configs[place] = model->config;
    model->config = self->config;
}

static void switch_instances(wk_model *model, plan *self)
{
    wk_instance **old = model->instances;
    pthread_rwlock_wrlock(&model->instances_lock);
    model->instances = self->instances;
    model->instance_count = self->count;
    pthread_rwlock_unlock(&model->instances_lock);
    self->instances = old;
    WK_LOG_INFO("model '%s' version %lld has %u instances: %u added, %u removed", model->info.name,
                (long long)model->info.version, self->count, self->added_count,
                self->removed_count);
    self->added_count = 0;
    model->scheduler->kind->remove_instances(model->scheduler, self->removed, self->removed_count);
}

static wk_error *carry_out(plan *self, wk_model *model)
{
    if (self->config == model->config)
        return NULL;
    if (is_out_of_room(self, model))
        return wk_errorf(WK_UNAVAILABLE,
                         "model '%s' must be loaded anew to take more instance groups",
                         model->info.name);
    if (!model->other_configs)
        model->other_configs =
            (wk_config **)wk_arena_array(&model->arena, MAX_OTHER_CONFIGS, sizeof(wk_config *));
    if (!model->other_configs)
        return wk_error_no_memory();
    wk_model_check_groups(model, wk_config_message(self->config));
    bool changes = self->added_count || self->removed_count;
    if (changes) {
        WK_TRY(wk_instances_load(self->added, self->added_count));
        WK_TRY(model->scheduler->kind->add_instances(model->scheduler, self->added,
                                                     self->added_count));
    }
    switch_config(model, self);
    if (changes)
        switch_instances(model, self);
    return NULL;
}

wk_error *wk_model_regroup(wk_model *model, const wk_config *config)
{
    plan self;
    model->is_loading = true;
    wk_error *err = plan_init(&self, model, config);
    if (!err)
        err = carry_out(&self, model);
    if (!err && self.moved_to_cpu != model->moved_to_cpu)
        wk_model_note_placement(model, self.moved_to_cpu);
    plan_fini(&self);
    model->is_loading = false;
    return err;
}
