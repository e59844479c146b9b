/* settings.c: see settings.h. Defaults and arguments take the same path, in that order. */
#include "cli/settings_table.h"
#include "cli/settings_values.h"

#include "base/file.h"
#include "net/unix_socket.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

static const wk_setting *rows(void)
{
    return wk_settings_table.rows;
}

static const wk_flag_table *table_of(bool as_v1)
{
    return as_v1 ? &wk_settings_table_v1 : &wk_settings_table;
}

static const char *initial_of(const wk_setting *row, bool as_v1)
{
    return as_v1 && row->v1_initial ? row->v1_initial : row->flag.initial;
}

static wk_error *pass_on(TRITONSERVER_ServerOptions *options, const wk_setting *row,
                         const wk_flag_value *value)
{
    if (row->set_bool)
        return wk_api(row->set_bool(options, value->number));
    if (row->set_count)
        return wk_api(row->set_count(options, (unsigned)value->number));
    if (row->set_text)
        return wk_api(row->set_text(options, value->text));
    return row->apply ? row->apply(options, value) : NULL;
}

static wk_error *set(wk_settings *settings, const wk_setting *row, const wk_flag_value *value)
{
    const char *name = row->flag.name;
    bool asks = row->flag.kind != WK_FLAG_BOOL || value->number;
    if (row->refused && asks)
        return wk_errorf(WK_UNSUPPORTED, "--%s: %s", name, row->refused);
    if (row->no_effect && asks)
        wk_buf_addf(&settings->warnings, "--%s has no effect: %s\n", name, row->no_effect);

    char *member = (char *)settings + row->offset;
    if (row->offset && row->flag.kind == WK_FLAG_TEXT)
        memcpy(member, &value->text, sizeof value->text);
    else if (row->offset)
        memcpy(member, &value->number, sizeof value->number);
    wk_error *err = row->take ? row->take(settings, value) : pass_on(settings->options, row, value);
    return wk_error_wrap(err, "--%s", name);
}

static wk_error *set_defaults(wk_settings *settings, bool as_triton, bool as_v1)
{
    settings->http.address = settings->grpc.address = as_triton ? "0.0.0.0" : "127.0.0.1";
    settings->guard = (wk_guard_settings){.allow_model_upload = as_triton, .grpc_mutual = -1};
    for (const wk_setting *row = rows(); row < rows() + table_of(as_v1)->count; row++) {
        if (!initial_of(row, as_v1))
            continue;
        wk_flag_value value;
        WK_TRY(wk_flag_parse(&row->flag, initial_of(row, as_v1), &value));
        WK_TRY(set(settings, row, &value));
    }
    settings->has_poll_secs = settings->has_control_mode = false;
    return wk_api(WHELK_ServerOptionsSetV1Defaults(settings->options, as_v1));
}

static wk_error *add_path(wk_settings *settings, const char *path, bool as_triton)
{
    if (as_triton)
        return wk_errorf(WK_INVALID_ARG,
                         "Unexpected argument: %s; name a repository with --model-repository=DIR",
                         path);
    settings->last_repository = path;
    bool is_remote = strstr(path, "://");
    struct stat status;
    if (!is_remote && stat(path, &status) != 0)
        return wk_errorf(WK_NOT_FOUND, "cannot serve '%s': %s", path, strerror(errno));
    if (is_remote || (S_ISDIR(status.st_mode) && !wk_path_is_saved_model(path)))
        return wk_api(TRITONSERVER_ServerOptionsSetModelRepositoryPath(settings->options, path));
    return wk_api(WHELK_ServerOptionsAddModelFile(settings->options, path));
}

/* Triton 1.12 turns a service off for a port of -1. Passes over such a flag, and keeps the -1. */
static bool take_closed_port(wk_settings *settings, char ***arguments)
{
    const struct {
        wk_str flag;
        wk_endpoint_settings *endpoint;
    } ports[] = {{WK_STR("--http-port"), &settings->http},
                 {WK_STR("--grpc-port"), &settings->grpc},
                 {WK_STR("--metrics-port"), &settings->metrics}};
    char **at = *arguments;
    bool is_joined = strchr(at[0], '=') != NULL;
    wk_str value = wk_str_of(at[0]);
    wk_str flag = wk_str_cut(&value, '=');
    if (!is_joined && at[1])
        value = wk_str_of(at[1]);
    for (size_t i = 0; i < WK_COUNT_OF(ports); i++) {
        if (wk_str_eq(flag, ports[i].flag) && wk_str_eq(value, WK_STR("-1"))) {
            ports[i].endpoint->port = -1;
            *arguments += is_joined ? 1 : 2;
            return true;
        }
    }
    return false;
}

static wk_error *read_arguments(wk_settings *settings, char **arguments, bool as_triton, bool as_v1)
{
    bool flags_ended = false;
    while (*arguments && !settings->help && !settings->version) {
        if (flags_ended || **arguments != '-') {
            WK_TRY(add_path(settings, *arguments++, as_triton));
        } else if (strcmp(*arguments, "--") == 0) {
            flags_ended = true;
            arguments++;
        } else if (strcmp(*arguments, "-h") == 0) {
            settings->help = true;
        } else if (!as_v1 || !take_closed_port(settings, &arguments)) {
            const wk_flag *flag;
            wk_flag_value value;
            WK_TRY(wk_flag_next(table_of(as_v1), &arguments, &flag, &value));
            WK_TRY(set(settings, WK_CONTAINER_OF(flag, wk_setting, flag), &value));
        }
    }
    return NULL;
}

/* The system would not notice if both share their port, or until after the models have loaded. */
static wk_error *check_apart(const char *name, const wk_endpoint_settings *endpoint,
                             const char *other_name, const wk_endpoint_settings *other)
{
    bool overlap = strcmp(endpoint->address, other->address) == 0 ||
                   strcmp(endpoint->address, "0.0.0.0") == 0 ||
                   strcmp(other->address, "0.0.0.0") == 0;
    if (!endpoint->allow || !other->allow || endpoint->port <= 0 || endpoint->port != other->port ||
        !overlap || wk_unix_path(endpoint->address) || wk_unix_path(other->address))
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "The server cannot listen to %s requests and %s requests at the same address "
                     "and port %s:%" PRId64,
                     name, other_name, endpoint->address, endpoint->port);
}

/* The two booleans that came before --model-control-mode. */
static wk_error *apply_old_control_flags(wk_settings *settings)
{
    if (settings->allow_model_control < 0 && settings->allow_poll < 0)
        return NULL;
    if (settings->has_control_mode) {
        wk_buf_add_text(&settings->warnings,
                        "--allow-model-control and --allow-poll-model-repository have no effect: "
                        "--model-control-mode is given\n");
        return NULL;
    }
    if (settings->allow_model_control > 0 && settings->allow_poll > 0)
        return wk_errorf(
            WK_INVALID_ARG,
            "--allow-model-control and --allow-poll-model-repository can not be both set to true");
    int64_t mode = settings->allow_model_control > 0 ? TRITONSERVER_MODEL_CONTROL_EXPLICIT
                   : settings->allow_poll            ? TRITONSERVER_MODEL_CONTROL_POLL
                                                     : TRITONSERVER_MODEL_CONTROL_NONE;
    return wk_take_control_mode(settings, &(wk_flag_value){.number = mode});
}

static wk_error *apply_on_demand(wk_settings *settings)
{
    if (!settings->on_demand)
        return settings->model_memory_limit
                   ? wk_errorf(WK_INVALID_ARG,
                               "--model-memory-limit needs --model-control-mode=on-demand")
                   : NULL;
    if (settings->model_memory_limit && settings->load_thread_count > 1)
        wk_buf_add_text(&settings->warnings,
                        "--model-load-thread-count has no effect: with --model-memory-limit, "
                        "models load one at a time, so that each can be weighed\n");
    return wk_api(
        WHELK_ServerOptionsSetOnDemand(settings->options, (uint64_t)settings->model_memory_limit));
}

static wk_error *place_health(wk_settings *settings)
{
    wk_endpoint_settings *health = &settings->health;
    int64_t port = health->port;
    if (port >= 0 && !settings->http.allow)
        wk_buf_add_text(&settings->warnings,
                        "--http-health-port has no effect: it needs --allow-http=true\n");
    *health = (wk_endpoint_settings){
        .allow = settings->http.allow && (port == 0 || (port > 0 && port != settings->http.port)),
        .address = wk_guard_address_beside(settings->http.address),
        .port = port,
        .reuse_port = settings->http.reuse_port};
    WK_TRY(check_apart("HTTP health", health, "GRPC", &settings->grpc));
    return check_apart("HTTP health", health, "metrics", &settings->metrics);
}

static wk_error *complete(wk_settings *settings, bool as_triton)
{
    WK_TRY(apply_old_control_flags(settings));
    WK_TRY(apply_on_demand(settings));
    if (!settings->last_repository)
        return wk_errorf(WK_INVALID_ARG, "--model-repository must be specified%s",
                         as_triton ? "" : ", or a folder or model file: whelk serve model.onnx");
    if (settings->last_startup_model &&
        settings->control_mode != TRITONSERVER_MODEL_CONTROL_EXPLICIT)
        return wk_errorf(WK_INVALID_ARG, "Use of '--load-model' requires setting "
                                         "'--model-control-mode=explicit' as well");
    if (settings->has_poll_secs && settings->control_mode != TRITONSERVER_MODEL_CONTROL_POLL)
        wk_buf_add_text(&settings->warnings, "--repository-poll-secs has no effect: it needs "
                                             "--model-control-mode=poll\n");
    if (!settings->metrics.address)
        settings->metrics.address = wk_guard_address_beside(settings->http.address);
    WK_TRY(wk_guard_settings_complete(&settings->guard, &settings->warnings));
    WK_TRY(check_apart("HTTP", &settings->http, "GRPC", &settings->grpc));
    WK_TRY(check_apart("HTTP", &settings->http, "metrics", &settings->metrics));
    WK_TRY(check_apart("GRPC", &settings->grpc, "metrics", &settings->metrics));
    WK_TRY(place_health(settings));
    settings->http.allow &= settings->http.port >= 0;
    settings->grpc.allow &= settings->grpc.port >= 0;
    settings->metrics.allow &= settings->metrics.port >= 0;
    if (!settings->disable_auto_complete)
        return NULL;
    return wk_api(TRITONSERVER_ServerOptionsSetStrictModelConfig(settings->options, true));
}

static wk_error *parse(wk_settings *settings, char **arguments, bool as_triton, bool as_v1)
{
    *settings = (wk_settings){.allow_model_control = -1, .allow_poll = -1, .health.port = -1};
    WK_TRY(wk_api(TRITONSERVER_ServerOptionsNew(&settings->options)));
    WK_TRY(wk_tracer_new(&settings->tracer));
    WK_TRY(set_defaults(settings, as_triton, as_v1));
    WK_TRY(read_arguments(settings, arguments, as_triton, as_v1));
    return settings->help || settings->version ? NULL : complete(settings, as_triton);
}

wk_error *wk_settings_parse(wk_settings *settings, char **arguments, bool as_triton)
{
    return parse(settings, arguments, as_triton, false);
}

wk_error *wk_settings_parse_v1(wk_settings *settings, char **arguments)
{
    return parse(settings, arguments, true, true);
}

void wk_settings_fini(wk_settings *settings)
{
    if (settings->options)
        wk_api_ignore(TRITONSERVER_ServerOptionsDelete(settings->options));
    wk_tracer_free(settings->tracer);
    wk_restrictions_free(settings->http.restrictions);
    wk_restrictions_free(settings->grpc.restrictions);
    wk_buf_fini(&settings->warnings);
}

static void describe(FILE *out, const wk_setting *row, bool as_v1)
{
    wk_flag flag = row->flag;
    flag.initial = initial_of(row, as_v1);
    wk_flag_describe(out, &flag, row->refused ? row->refused : row->no_effect);
}

void wk_settings_describe_one(FILE *out, const char *name, bool as_v1)
{
    for (const wk_setting *row = rows(); row < rows() + table_of(as_v1)->count; row++)
        if (strcmp(row->flag.name, name) == 0)
            describe(out, row, as_v1);
}

void wk_settings_describe(FILE *out, bool as_v1)
{
    for (const wk_setting *row = rows(); row < rows() + table_of(as_v1)->count; row++)
        describe(out, row, as_v1);
}
