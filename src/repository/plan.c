/* plan.c: see plan.h. */
#include "repository/plan.h"

#include "base/file.h"
#include "base/problems.h"
#include "repository/remote.h"
#include "telemetry/log.h"

#define MAX_CONFIG_BYTES ((size_t)64 << 20)
#define VERSION_RULE "a version is a folder named by a whole number with no sign or leading zero"

static int by_value(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static bool names_version(const char *name, int64_t *version)
{
    return wk_str_to_i64(wk_str_of(name), version) && name[0] != '-' &&
           (name[0] != '0' || !name[1]);
}

static void pass_over(const char *folder, const char *name, wk_plan *plan)
{
    uint64_t number;
    const char *fault = "fails to convert to integral number";
    if (name[0] == '0' && wk_str_to_u64(wk_str_of(name), &number))
        fault = "contains leading zeros in its directory name";
    else if (name[0] == '-' || name[0] == '+')
        fault = "has a sign";
    WK_LOG_WARNING("ignore version directory '%s' which %s, in '%s': " VERSION_RULE, name, fault,
                   folder);
    wk_buf_addf(&plan->passed_over, "%s'%s'", plan->passed_over.len ? ", " : "", name);
}

static wk_error *consider_version(const wk_location *location, const char *name, wk_plan *plan)
{
    static const char *const other_folders[] = {"configs", "warmup", "initial_state"};
    for (size_t i = 0; i < WK_COUNT_OF(other_folders); i++)
        if (strcmp(name, other_folders[i]) == 0)
            return NULL;
    char *path = wk_strf("%s/%s", location->folder, name);
    if (!path)
        return wk_error_no_memory();
    wk_error *err = NULL;
    int64_t version;
    if (!names_version(name, &version)) {
        if (wk_path_is_folder(path) && !wk_folder_is_stray(name))
            pass_over(location->path, name, plan);
    } else if (wk_path_is_folder(path)) {
        plan->versions[plan->version_count++] = version;
    } else if (!wk_path_exists(path)) {
        err = wk_path_check_readable(path); /* or an older version would be served in silence */
    }
    free(path);
    return err;
}

static wk_error *list_versions(const wk_location *location, wk_plan *plan)
{
    wk_listing listing;
    WK_TRY(wk_folder_list(location->folder, &listing));
    plan->versions = calloc(listing.count + 1, sizeof *plan->versions);
    wk_error *err = plan->versions ? NULL : wk_error_no_memory();
    for (size_t i = 0; i < listing.count && !err; i++)
        err = consider_version(location, listing.names[i], plan);
    wk_listing_fini(&listing);
    if (!err)
        qsort(plan->versions, plan->version_count, sizeof *plan->versions, by_value);
    return err;
}

static bool contains(const int64_t *versions, size_t count, int64_t version)
{
    for (size_t i = 0; i < count; i++)
        if (versions[i] == version)
            return true;
    return false;
}

size_t wk_plan_pick(const Inference__ModelVersionPolicy *policy, int64_t *versions, size_t count)
{
    qsort(versions, count, sizeof *versions, by_value);
    int kind = policy ? (int)policy->policy_choice_case : 0;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_picked =
            kind == INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_ALL || i == count - 1;
        if (kind == INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_LATEST)
            is_picked = count - i <= policy->latest->num_versions;
        else if (kind == INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_SPECIFIC)
            is_picked =
                contains(policy->specific->versions, policy->specific->n_versions, versions[i]);
        if (is_picked)
            versions[kept++] = versions[i];
    }
    return kept;
}

static void apply_version_policy(wk_plan *plan)
{
    const Inference__ModelConfig *config = wk_config_message(plan->config);
    const Inference__ModelVersionPolicy *policy = config->version_policy;
    bool is_specific =
        policy->policy_choice_case == INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_SPECIFIC;
    for (size_t i = 0; is_specific && i < policy->specific->n_versions; i++)
        if (!contains(plan->versions, plan->version_count, policy->specific->versions[i]))
            WK_LOG_ERROR("version %lld is specified for model '%s', but the version directory is "
                         "not present",
                         (long long)policy->specific->versions[i], config->name);
    plan->version_count = wk_plan_pick(policy, plan->versions, plan->version_count);
}

static wk_error *read_file(const wk_location *location, const char *path, wk_buf *text)
{
    return location->remote ? wk_remote_read(location->remote, path, MAX_CONFIG_BYTES, text)
                            : wk_file_read(path, MAX_CONFIG_BYTES, text);
}

static bool is_absent(const wk_location *location, const char *path)
{
    if (!location->remote)
        return wk_path_is_absent(path);
    wk_buf text = {0};
    wk_error *err = read_file(location, path, &text);
    bool is_missing = err && err->code == WK_NOT_FOUND;
    wk_error_free(err);
    wk_buf_fini(&text);
    return is_missing;
}

/* The file that --model-config-name picks, if the model has it, or else config.pbtxt. */
static char *config_path(const wk_options *options, const wk_location *location)
{
    if (*options->config_name) {
        char *path = wk_strf("%s/configs/%s.pbtxt", location->folder, options->config_name);
        if (!path || !is_absent(location, path))
            return path;
        free(path);
    }
    return wk_strf("%s/config.pbtxt", location->folder);
}

static wk_error *read_config(const wk_options *options, const wk_location *location,
                             wk_config **out)
{
    char *path = config_path(options, location);
    /* A download's files go by their paths in the store. */
    char *shown = path ? wk_strf("%s%s", location->path, path + strlen(location->folder)) : NULL;
    if (!shown) {
        free(path);
        return wk_error_no_memory();
    }
    wk_buf text = {0};
    wk_error *err = read_file(location, path, &text);
    if (!err) {
        err = wk_config_parse_text(shown, wk_buf_str(&text), out);
    } else if (err->code == WK_NOT_FOUND && options->auto_complete) {
        wk_error_free(err);
        err = wk_config_new(out);
    } else if (err->code == WK_NOT_FOUND) {
        err = wk_error_append(err, ". With auto-complete switched off, each model needs a config");
    }
    wk_buf_fini(&text);
    free(shown);
    free(path);
    return err;
}

/* Such as Notepad's config.pbtxt.txt. The config.json of a model hub is something else. */
static bool resembles_config(const char *name)
{
    wk_str rest = wk_str_of(name);
    bool is_named_config = wk_str_eq_nocase(wk_str_cut(&rest, '.'), WK_STR("config"));
    return strcasestr(name, ".pbtx") || (is_named_config && wk_str_eq_nocase(rest, WK_STR("txt")));
}

static void warn_of_configs_in(const wk_location *location, const char *folder,
                               const char *expected)
{
    size_t start = strlen(location->folder);
    wk_listing listing;
    wk_error_free(wk_folder_list(folder, &listing)); /* the load reports that */
    for (size_t i = 0; i < listing.count; i++)
        if (resembles_config(listing.names[i]))
            WK_LOG_WARNING("'%s%s/%s' is not read, so the model has no config: that must be '%s%s'",
                           location->path, folder + start, listing.names[i], location->path,
                           expected + start);
    wk_listing_fini(&listing);
}

/* Auto-complete would hide that a config has the wrong name, or lies in a version's folder. */
static wk_error *warn_of_unread_configs(const wk_options *options, const wk_location *location,
                                        const wk_plan *plan)
{
    const char *folder = location->folder;
    char *expected = config_path(options, location);
    char *newest = wk_strf("%s/%lld", folder, (long long)plan->versions[plan->version_count - 1]);
    wk_error *err = expected && newest ? NULL : wk_error_no_memory();
    if (expected && newest && wk_path_is_absent(expected)) {
        warn_of_configs_in(location, folder, expected);
        warn_of_configs_in(location, newest, expected);
    }
    free(newest);
    free(expected);
    return err;
}

static wk_error *no_version(const wk_location *location, wk_plan *plan, const char *cause)
{
    const Inference__ModelConfig *config = plan->config ? wk_config_message(plan->config) : NULL;
    plan->lacks_version = true;
    wk_error *err = wk_errorf(WK_INVALID_ARG,
                              "at least one version must be available under the version policy of "
                              "model '%s': %s '%s'",
                              location->name, cause, location->path);
    if (plan->passed_over.len)
        err = wk_error_append(err, ", where %s cannot be one", wk_buf_text(&plan->passed_over));
    const Inference__ModelVersionPolicy *policy = config ? config->version_policy : NULL;
    if (policy &&
        policy->policy_choice_case == INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_LATEST &&
        policy->latest->num_versions == 0)
        return wk_error_append(err, "; version_policy's num_versions is 0: make it 1 or more");
    err = wk_error_append(err, "; " VERSION_RULE ", such as '1'");
    if (config && config->scheduling_choice_case ==
                      INFERENCE__MODEL_CONFIG__SCHEDULING_CHOICE_ENSEMBLE_SCHEDULING)
        return wk_error_append(err, ". An ensemble needs one too, which may be empty; git keeps "
                                    "it only with a file in it, such as .keep");
    return wk_error_append(err, ", and holds the model's file");
}

/* For a version's folder that was taken for a model's. */
static wk_error *too_deep(const wk_location *location)
{
    int repository_length = (int)(wk_path_name(location->path) - location->path - 1);
    return wk_errorf(WK_INVALID_ARG,
                     "at least one version must be available under the version policy of model "
                     "'%s': '%.*s' looks like one model's folder. Give the folder above it as the "
                     "repository",
                     location->name, repository_length, location->path);
}

static wk_error *check_versions(const wk_location *location, wk_plan *plan)
{
    WK_TRY(list_versions(location, plan));
    int64_t version;
    if (plan->version_count == 0 && names_version(location->name, &version))
        return too_deep(location);
    if (plan->version_count == 0)
        WK_CHECK(no_version(location, plan, "there is no version in"));
    return NULL;
}

static wk_error *plan_folder(const wk_options *options, const wk_location *location, wk_plan *plan)
{
    WK_TRY(check_versions(location, plan));
    if (plan->version_count == 0)
        return wk_config_choose_backend(plan->config, location->name, NULL);
    WK_TRY(warn_of_unread_configs(options, location, plan));
    char *first = wk_strf("%s/%lld", location->folder, (long long)plan->versions[0]);
    wk_error *err = first ? wk_config_choose_backend(plan->config, location->name, first)
                          : wk_error_no_memory();
    free(first);
    return err;
}

/* The file's extension picks the backend. */
static wk_error *plan_file(const wk_location *location, wk_plan *plan)
{
    plan->versions = malloc(sizeof *plan->versions);
    if (!plan->versions)
        return wk_error_no_memory();
    plan->versions[plan->version_count++] = 1;
    WK_TRY(wk_config_set_model_file(plan->config, location->file));
    if (wk_path_is_saved_model(location->path))
        WK_TRY(wk_config_set_platform(plan->config, "tensorflow_savedmodel"));
    WK_TRY(wk_config_choose_backend(plan->config, location->name, NULL));
    if (!*wk_config_message(plan->config)->backend)
        return wk_errorf(WK_INVALID_ARG,
                         "cannot tell what kind of model '%s' is: expected a name that ends in "
                         ".onnx, or the folder of a model repository; a SavedModel's folder and a "
                         "forest's file will do too",
                         location->path);
    return NULL;
}

wk_error *wk_plan_check_place(const wk_location *location)
{
    if (location->other_place)
        WK_CHECK(wk_errorf(WK_INVALID_ARG,
                           WK_DUPLICATE_REASON ": '%s' and '%s'. A model is named after its folder "
                                               "or file, so rename or link one",
                           location->path, location->other_place));
    return location->file || location->remote ? NULL : wk_path_check_readable(location->folder);
}

wk_error *wk_plan_read_config(const wk_options *options, const wk_location *location,
                              wk_config **out)
{
    *out = NULL;
    WK_TRY(wk_plan_check_place(location));
    return location->file ? wk_config_new(out) : read_config(options, location, out);
}

wk_error *wk_plan_complete(const wk_options *options, const wk_location *location,
                           const wk_config *config, wk_plan *out)
{
    *out = (wk_plan){0};
    WK_TRY(wk_config_copy(config, &out->config));
    if (location->is_mapped)
        WK_TRY(wk_config_set_name(out->config, location->name));
    WK_TRY(location->file ? plan_file(location, out) : plan_folder(options, location, out));
    if (options->v1_defaults)
        WK_TRY(wk_config_prefer_v1_sizes(out->config));
    WK_TRY(wk_config_apply_defaults(out->config));
    WK_TRY(wk_config_validate(out->config));
    if (out->lacks_version)
        return NULL; /* only for a thread that collects problems */
    apply_version_policy(out);
    if (out->version_count == 0)
        return no_version(location, out, "the policy picks none of the versions in");
    return NULL;
}

wk_error *wk_plan_make(const wk_options *options, const wk_location *location, wk_plan *out)
{
    *out = (wk_plan){0};
    wk_config *config;
    wk_error *err = wk_plan_read_config(options, location, &config);
    if (!err)
        err = wk_plan_complete(options, location, config, out);
    else if (!location->file) /* a check lists the problems of the versions too */
        wk_error_free(check_versions(location, out));
    wk_config_free(config);
    return err;
}

void wk_plan_fini(wk_plan *plan)
{
    wk_buf_fini(&plan->passed_over);
    wk_config_free(plan->config);
    free(plan->versions);
    *plan = (wk_plan){0};
}
