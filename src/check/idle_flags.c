/* idle_flags.c: see idle_flags.h. */
#include "check/idle_flags.h"

#include "config/pointer.h"

typedef bool uses_name(const wk_config *config, const char *name);

static bool uses_backend(const wk_config *config, const char *name)
{
    const Inference__ModelConfig *model = wk_config_message(config);
    return !*name || strcmp(model->backend, name) == 0 ||
           (strcmp(name, WK_PYTHON_BACKEND) == 0 && strcmp(model->runtime, WK_PYTHON_FILE) == 0);
}

static bool uses_policy(const wk_config *config, const char *name)
{
    const Inference__ModelConfig *model = wk_config_message(config);
    for (size_t i = 0; i < model->n_instance_group; i++) {
        const char *policy = model->instance_group[i]->host_policy;
        if (strcmp(*policy ? policy : "cpu", name) == 0)
            return true;
    }
    return !model->n_instance_group && strcmp(name, "cpu") == 0;
}

static bool uses_config(const wk_config *config, const char *name)
{
    char *ending = wk_strf("/configs/%s.pbtxt", name);
    const char *path = wk_config_path(config);
    bool is_used = !ending || (path && wk_str_ends(wk_str_of(path), wk_str_of(ending)));
    free(ending);
    return is_used;
}

/* A version's config may say more, such as the runtime that was found for it. */
static bool may_use(const wk_subject *subject, uses_name *uses, const char *name)
{
    for (size_t i = 0; i < subject->version_count; i++)
        if (subject->versions[i].config && uses(subject->versions[i].config, name))
            return true;
    return !subject->has_plan || uses(subject->plan.config, name);
}

static bool is_idle(const wk_subjects *all, uses_name *uses, const char *name)
{
    for (uint32_t i = 0; i < all->locations.count; i++)
        if (may_use(&all->items[i], uses, name))
            return false;
    return all->locations.count > 0;
}

void wk_note_idle_flags(const wk_options *options, const wk_subjects *all, wk_findings *findings)
{
    static const struct {
        wk_setting_kind kind;
        uses_name *uses;
        const char *flag;
        const char *field;
    } flags[] = {{WK_SETTING_BACKEND, uses_backend, "backend-config", "backend"},
                 {WK_SETTING_HOST_POLICY, uses_policy, "host-policy", "host_policy"}};
    for (size_t i = 0; i < WK_COUNT_OF(flags); i++)
        for (const wk_setting *at = NULL; (at = wk_options_next(options, flags[i].kind, at));)
            if (is_idle(all, flags[i].uses, at->group))
                wk_findings_add_warning(findings,
                                        wk_errorf(WK_NOT_FOUND,
                                                  "--%s has no effect: no model has the %s '%s'",
                                                  flags[i].flag, flags[i].field, at->group));
    if (*options->config_name && is_idle(all, uses_config, options->config_name))
        wk_findings_add_warning(
            findings, wk_errorf(WK_NOT_FOUND,
                                "--model-config-name has no effect: no model has configs/%s.pbtxt",
                                options->config_name));
}
