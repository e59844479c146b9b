/* options.c: the defaults are those of Triton's C API, which differ from its command line's. */
#include "model/options.h"

wk_error *wk_options_new(wk_options **out)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return wk_error_no_memory();
    **out = (wk_options){.server_id = "triton",
                         .backend_folder = "",
                         .agent_folder = "",
                         .cache_folder = "",
                         .config_name = "",
                         .control_mode = TRITONSERVER_MODEL_CONTROL_POLL,
                         .exit_on_error = true,
                         .strict_readiness = true,
                         .metrics = true,
                         .cpu_metrics = true,
                         .gpu_metrics = true,
                         .pinned_pool_bytes = 256 << 20,
                         .metrics_interval_ms = 2000,
                         .exit_timeout_s = 30,
                         .load_thread_count = 4};
    for (size_t i = 0; i < WK_MAX_GPUS; i++) {
        (*out)->gpus[i].pool_bytes = 64 << 20;
        (*out)->gpus[i].load_limit = 1;
    }
    return NULL;
}

void wk_options_free(wk_options *options)
{
    if (options)
        wk_arena_fini(&options->arena);
    free(options);
}

wk_error *wk_options_set_text(wk_options *options, const char **member, const char *text)
{
    const char *copy = wk_arena_text(&options->arena, wk_str_of(text ? text : ""));
    if (!copy)
        return wk_error_no_memory();
    *member = copy;
    return NULL;
}

static wk_error *copy_strings(const wk_options *from, wk_options *to)
{
    WK_TRY(wk_options_set_text(to, &to->server_id, from->server_id));
    WK_TRY(wk_options_set_text(to, &to->backend_folder, from->backend_folder));
    WK_TRY(wk_options_set_text(to, &to->agent_folder, from->agent_folder));
    WK_TRY(wk_options_set_text(to, &to->cache_folder, from->cache_folder));
    WK_TRY(wk_options_set_text(to, &to->config_name, from->config_name));
    for (uint32_t i = 0; i < from->setting_count; i++)
        WK_TRY(wk_options_add(to, from->settings[i]));
    return NULL;
}

wk_error *wk_options_copy(const wk_options *options, wk_options **out)
{
    *out = NULL;
    wk_options *copy = malloc(sizeof *copy);
    if (!copy)
        return wk_error_no_memory();
    *copy = *options;
    copy->arena = (wk_arena){0};
    copy->settings = NULL;
    copy->setting_count = copy->setting_capacity = 0;
    wk_error *err = copy_strings(options, copy);
    if (err)
        wk_options_free(copy);
    else
        *out = copy;
    return err;
}

static bool replaces(const wk_setting *later, const wk_setting *earlier)
{
    return later->kind == earlier->kind && strcmp(later->group, earlier->group) == 0 &&
           strcmp(later->key, earlier->key) == 0 &&
           (*later->key || strcmp(later->value, earlier->value) == 0);
}

wk_error *wk_options_add(wk_options *options, wk_setting setting)
{
    WK_TRY(wk_options_set_text(options, &setting.group, setting.group));
    WK_TRY(wk_options_set_text(options, &setting.key, setting.key));
    WK_TRY(wk_options_set_text(options, &setting.value, setting.value));
    for (uint32_t i = 0; i < options->setting_count; i++) {
        if (replaces(&setting, &options->settings[i])) {
            options->settings[i] = setting;
            return NULL;
        }
    }
    wk_setting *settings = wk_arena_make_room(&options->arena, options->settings, sizeof setting,
                                              options->setting_count, &options->setting_capacity);
    if (!settings)
        return wk_error_no_memory();
    options->settings = settings;
    settings[options->setting_count++] = setting;
    return NULL;
}

const wk_setting *wk_options_next(const wk_options *options, wk_setting_kind kind,
                                  const wk_setting *previous)
{
    size_t start = previous ? (size_t)(previous - options->settings) + 1 : 0;
    for (size_t i = start; i < options->setting_count; i++)
        if (options->settings[i].kind == kind)
            return &options->settings[i];
    return NULL;
}

const char *wk_options_find(const wk_options *options, wk_setting_kind kind, const char *group,
                            const char *key)
{
    for (const wk_setting *setting = NULL; (setting = wk_options_next(options, kind, setting));)
        if (strcmp(setting->group, group) == 0 && strcmp(setting->key, key) == 0)
            return setting->value;
    return NULL;
}
