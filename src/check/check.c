/* check.c: see check.h. Every model is planned first. Then each is loaded by itself, so that what
 * is logged meanwhile is about it, and unloaded again unless a later one needs it. No other thread
 * asks the server for anything, so no claims are taken. */
#include "check/check.h"

#include "check/idle_flags.h"
#include "check/subject.h"
#include "config/portable.h"
#include "repository/agent.h"
#include "repository/loader.h"

typedef struct {
    const wk_options *options;
    bool loads;
    wk_check_report *report;
    void *argument;
    wk_server *server;
    wk_subjects subjects;
    wk_findings general;
} checker;

/* ---- One model ---- */

static const Inference__ModelEnsembling *steps_of(const wk_subject *subject)
{
    return subject->has_plan ? wk_ensemble_of(subject->plan.config) : NULL;
}

static void add_difference(void *findings, wk_error *difference)
{
    wk_findings_add_warning(findings, difference);
}

static void make_plan(checker *self, wk_subject *subject)
{
    wk_findings *findings = &subject->findings;
    const wk_options *options = self->server->runtime.options;
    subject->is_planned = true;
    wk_findings_hear_log(findings, true);
    wk_findings_collect(findings);
    wk_error *err = subject->location->remote
                        ? wk_download_model(options, subject->location, NULL, &subject->download)
                        : NULL;
    findings->download = subject->download;
    wk_location local = wk_download_view(subject->download, subject->location);
    if (!err)
        err = wk_plan_make(options, &local, &subject->plan);
    wk_findings_collect(NULL);
    wk_findings_hear_log(NULL, false);
    subject->has_plan = subject->plan.config && (!err || subject->plan.lacks_version);
    wk_findings_add_error(findings, err);
    if (!subject->has_plan)
        return;
    findings->config = subject->plan.config;
    wk_config_list_differences(subject->plan.config, add_difference, findings);
}

static wk_error *keep_loaded_configs(checker *self, wk_subject *subject)
{
    wk_models models;
    WK_TRY(wk_catalog_collect(&self->server->catalog, subject->location->name, &models));
    subject->versions = calloc(models.count + 1, sizeof *subject->versions);
    wk_error *err = subject->versions ? NULL : wk_error_no_memory();
    for (size_t i = 0; i < models.count && !err; i++) {
        if (strcmp(models.items[i]->name_space, subject->location->name_space) != 0)
            continue;
        wk_checked_version *version = &subject->versions[subject->version_count++];
        *version = (wk_checked_version){models.items[i]->info.version, NULL, true};
        err = wk_config_copy(models.items[i]->config, &version->config);
    }
    wk_models_fini(&models);
    return err;
}

static void unload(checker *self, const wk_location *location)
{
    wk_catalog *catalog = &self->server->catalog;
    wk_record *record = wk_catalog_hold_wanted(catalog, location->name, location->name_space);
    if (!record)
        return;
    wk_unload(self->server, record);
    wk_catalog_let_go(catalog, record);
}

/* Returns whether it names any. */
static bool look_for_agents(checker *self, wk_subject *subject)
{
    const Inference__ModelRepositoryAgents *agents =
        wk_config_message(subject->plan.config)->model_repository_agents;
    for (size_t i = 0; agents && i < agents->n_agents; i++) {
        char *path;
        wk_findings_add_error(&subject->findings, wk_agent_search(self->server->runtime.options,
                                                                  agents->agents[i]->name, &path));
        free(path);
    }
    return agents && agents->n_agents;
}

static wk_error *inspect_versions(checker *self, wk_subject *subject)
{
    const wk_plan *plan = &subject->plan;
    /* An agent may have refused the files, or stand between them and the backend. */
    bool has_agents = look_for_agents(self, subject);
    wk_member_search search = {&self->subjects, subject};
    const char *folder = wk_download_view(subject->download, subject->location).folder;
    wk_inspection inspection = {.runtime = &self->server->runtime,
                                .source = {.folder = folder,
                                           .name_space = subject->location->name_space,
                                           .is_single_file = subject->location->file != NULL,
                                           .config = plan->config},
                                .has_version = plan->version_count > 0,
                                .may_start_backend = self->loads && !has_agents,
                                .find_member = wk_subjects_give_member,
                                .finder_data = &search,
                                .findings = &subject->findings};
    size_t count = WK_MAX(plan->version_count, (size_t)1);
    subject->versions = calloc(count, sizeof *subject->versions);
    if (!subject->versions)
        return wk_error_no_memory();
    while (subject->version_count < count) {
        wk_checked_version *version = &subject->versions[subject->version_count];
        version->number = inspection.has_version ? plan->versions[subject->version_count] : 1;
        subject->version_count++;
        inspection.source.version = version->number;
        WK_TRY(wk_inspect(&inspection, &version->config, &version->has_tensors));
    }
    return NULL;
}

/* The rate limiter judges a model by those that are loaded beside it. */
static bool shares_resources(const checker *self, const wk_subject *subject)
{
    if (!self->options->limits_rate || !subject->has_plan)
        return false;
    const Inference__ModelConfig *config = wk_config_message(subject->plan.config);
    for (size_t i = 0; i < config->n_instance_group; i++)
        if (config->instance_group[i]->rate_limiter)
            return true;
    return false;
}

static wk_error *examine(checker *self, wk_subject *subject)
{
    wk_findings *findings = &subject->findings;
    wk_order order = {.location = subject->location, .is_requested = true, .is_at_start = true};
    wk_findings_hear_log(findings, false);
    wk_error *failure = self->loads ? wk_load(self->server, &order).cause : NULL;
    bool has_loaded = self->loads && !failure;
    wk_error *err = has_loaded ? keep_loaded_configs(self, subject) : NULL;
    if (self->loads && !subject->is_member && !shares_resources(self, subject))
        unload(self, subject->location);
    if (!err && !has_loaded && subject->has_plan)
        err = inspect_versions(self, subject);
    wk_findings_hear_log(NULL, false);
    wk_download_unref(subject->download);
    findings->download = subject->download = NULL;

    if (has_loaded)
        wk_findings_drop_errors(findings); /* an agent has supplied what seemed to be missing */
    if (steps_of(subject) && wk_findings_have_error(findings))
        wk_error_free(failure); /* the same, in the catalog's words */
    else
        wk_findings_add_error(findings, failure);
    return err;
}

static wk_error *report(checker *self, const char *name, wk_findings *findings,
                        const wk_config *config)
{
    wk_buf text = {0};
    if (config)
        wk_config_write_text(config, &text);
    wk_findings_sort(findings);
    WHELK_CheckedModel model = {.name = name,
                                .path = findings->path,
                                .findings = findings->items,
                                .finding_count = findings->count,
                                .config = config ? wk_buf_text(&text) : NULL};
    bool is_whole = !text.failed && !findings->is_incomplete;
    if (is_whole)
        self->report(&model, self->argument);
    wk_buf_fini(&text);
    return is_whole ? NULL : wk_error_no_memory();
}

/* NULL if there is none; the ensemble's inspection says why. */
static wk_subject *member_of(checker *self, const wk_subject *ensemble, size_t step)
{
    wk_subject *member;
    wk_error_free(
        wk_subjects_find(&self->subjects, ensemble, steps_of(ensemble)->step[step], &member));
    return member;
}

static wk_error *check_with_members(checker *self, wk_subject *subject)
{
    if (!subject || subject->progress != WK_UNCHECKED)
        return NULL;
    subject->progress = WK_CHECKING;
    for (size_t i = 0; steps_of(subject) && i < steps_of(subject)->n_step; i++)
        WK_TRY(check_with_members(self, member_of(self, subject, i)));
    WK_TRY(examine(self, subject));
    subject->progress = WK_CHECKED;
    bool is_sound = subject->version_count && !wk_findings_have_error(&subject->findings);
    return report(self, subject->location->name, &subject->findings,
                  is_sound ? subject->versions[subject->version_count - 1].config : NULL);
}

/* ---- All models ---- */

/* A server that loads nothing unasked. */
static wk_error *start_server(checker *self)
{
    wk_options *options;
    WK_TRY(wk_options_copy(self->options, &options));
    options->control_mode = TRITONSERVER_MODEL_CONTROL_EXPLICIT;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < options->setting_count; i++)
        if (options->settings[i].kind != WK_SETTING_STARTUP_MODEL)
            options->settings[kept++] = options->settings[i];
    options->setting_count = kept;
    wk_error *err = wk_server_new(options, &self->server);
    wk_options_free(options);
    return err;
}

static bool means(const wk_setting *startup_model, const char *name)
{
    return strcmp(startup_model->value, "*") == 0 || strcmp(startup_model->value, name) == 0;
}

static bool is_chosen(const checker *self, const char *name)
{
    const wk_setting *at = wk_options_next(self->options, WK_SETTING_STARTUP_MODEL, NULL);
    bool is_any_named = at != NULL;
    while (at && !means(at, name))
        at = wk_options_next(self->options, WK_SETTING_STARTUP_MODEL, at);
    return at || !is_any_named;
}

static void plan_with_members(checker *self, wk_subject *subject)
{
    if (subject->is_planned)
        return;
    make_plan(self, subject);
    for (size_t step = 0; steps_of(subject) && step < steps_of(subject)->n_step; step++) {
        wk_subject *member = member_of(self, subject, step);
        if (!member)
            continue;
        member->is_member = true;
        plan_with_members(self, member);
    }
}

static wk_error *find_models(checker *self)
{
    wk_subjects *subjects = &self->subjects;
    wk_findings_hear_log(&self->general, true);
    wk_findings_collect(&self->general);
    wk_error *err = start_server(self);
    if (!err)
        err = wk_scan_for_load(&self->server->repositories, self->server->runtime.options, NULL,
                               &subjects->locations);
    wk_locations_warn(&subjects->locations, NULL);
    wk_findings_collect(NULL);
    wk_findings_hear_log(NULL, false);
    WK_TRY(err);

    subjects->items = calloc(subjects->locations.count + 1, sizeof *subjects->items);
    if (!subjects->items)
        return wk_error_no_memory();
    for (uint32_t i = 0; i < subjects->locations.count; i++) {
        const wk_location *location = &subjects->locations.items[i];
        subjects->items[i] = (wk_subject){.location = location, .findings.path = location->path};
    }
    /* A remote model's plan needs its files, which are fetched only if it is to be checked. */
    for (wk_subject *at = subjects->items; at < subjects->items + subjects->locations.count; at++)
        if (!at->location->remote || is_chosen(self, at->location->name))
            plan_with_members(self, at);
    return NULL;
}

static void look_for_chosen(checker *self)
{
    const wk_locations *locations = &self->subjects.locations;
    for (const wk_setting *at = NULL;
         (at = wk_options_next(self->options, WK_SETTING_STARTUP_MODEL, at));) {
        uint32_t i = 0;
        while (i < locations->count && !means(at, locations->items[i].name))
            i++;
        if (i == locations->count && !means(at, "*"))
            wk_findings_add_error(&self->general, wk_subjects_unknown(&self->subjects, at->value));
    }
    if (locations->count == 0 && !wk_findings_have_error(&self->general))
        wk_findings_add_warning(
            &self->general,
            wk_errorf(WK_NOT_FOUND,
                      "no model was found: a repository holds NAME/1/model.onnx for each model"));
}

static wk_error *check_all(checker *self)
{
    WK_TRY(find_models(self));
    look_for_chosen(self);
    wk_note_idle_flags(self->options, &self->subjects, &self->general);
    WK_TRY(report(self, NULL, &self->general, NULL));
    for (uint32_t i = 0; i < self->subjects.locations.count; i++)
        if (is_chosen(self, self->subjects.locations.items[i].name))
            WK_TRY(check_with_members(self, &self->subjects.items[i]));
    return NULL;
}

wk_error *wk_check_models(const wk_options *options, bool load, wk_check_report *report_model,
                          void *argument)
{
    checker self = {.options = options,
                    .loads = load,
                    .report = report_model,
                    .argument = argument,
                    .general.path = ""};
    wk_error *err = check_all(&self);
    for (uint32_t i = 0; self.subjects.items && i < self.subjects.locations.count; i++)
        wk_download_unref(self.subjects.items[i].download);
    wk_error *stop_err = self.server ? wk_server_free(self.server) : NULL;
    wk_findings_leave_log();
    wk_subjects_fini(&self.subjects);
    wk_findings_fini(&self.general);
    if (!err)
        return stop_err;
    wk_error_free(stop_err);
    return err;
}
