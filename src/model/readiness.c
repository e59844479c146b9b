/* readiness.c: whether a loaded model can serve now, by the word of its backend; see model.h. */
#include "model/model.h"

#include "model/backend.h"
#include "model/instance.h"
#include "telemetry/log.h"

typedef struct {
    const wk_model *whole;
    wk_error *reason;
} inquiry;

static bool has_check(wk_model *part, void *context)
{
    (void)context;
    return part->backend->is_instance_ready;
}

bool wk_model_has_readiness_check(wk_model *model)
{
    return wk_model_visit_parts(model, has_check, NULL);
}

static bool objects(wk_model *part, void *context)
{
    inquiry *self = context;
    if (!has_check(part, NULL))
        return false;
    pthread_rwlock_rdlock(&part->instances_lock);
    for (uint32_t i = 0; i < part->instance_count && !self->reason; i++)
        self->reason =
            wk_error_wrap(wk_error_in(part->backend->is_instance_ready(part->instances[i])),
                          "instance '%s'", part->instances[i]->name);
    pthread_rwlock_unlock(&part->instances_lock);
    if (part != self->whole)
        self->reason = wk_error_wrap(self->reason, "its member '%s'", part->info.name);
    return self->reason;
}

wk_error *wk_model_check_ready(wk_model *model)
{
    inquiry self = {.whole = model};
    if (wk_model_visit_parts(model, objects, &self))
        WK_LOG_VERBOSE("model '%s' is not ready: %s", model->info.name, self.reason->message);
    return self.reason;
}
