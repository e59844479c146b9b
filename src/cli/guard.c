/* guard.c: see guard.h. The keys and each certificate are reloaded by themselves, so that a mistake
 * in one does not hold back the others. */
#include "cli/guard.h"

#include "base/clock.h"
#include "base/thread.h"
#include "bridge/library.h"
#include "cli/access_logging.h"
#include "frontend/keys.h"
#include "net/tls.h"
#include "net/unix_socket.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

#define SECONDS_IN_A_DAY 86400

struct wk_guard {
    const wk_guard_settings *settings;
    wk_keys *keys; /* each may be NULL */
    wk_tls *tls;
    wk_tls *grpc_tls; /* in place of tls, on that port */
    wk_access_logging access;

    sigset_t hangup;
    wk_loops *loops;
    pthread_t thread;
    bool has_thread;
    atomic_bool stopping; /* the signal that follows it orders it */
};

static void describe_keys(const wk_guard *guard)
{
    const char *path = guard->settings->api_keys;
    WK_LIBRARY_LOG(INFO, "API keys in '%s': %zu", path, wk_keys_count(guard->keys));
    struct stat status;
    if (stat(path, &status) == 0 && status.st_mode & (S_IROTH | S_IWOTH))
        WK_LIBRARY_LOG(WARN, "'%s' is open to every user of this machine; chmod o= closes it",
                       path);
}

static void describe_tls(const wk_tls *tls, const wk_tls_files *files)
{
    int64_t left = wk_tls_seconds_left(tls);
    if (left < 0)
        WK_LIBRARY_LOG(WARN, "the certificate in '%s' has expired, and clients will refuse it",
                       files->cert);
    else
        WK_LIBRARY_LOG(INFO, "Certificate in '%s': valid for %" PRId64 " more days", files->cert,
                       left / SECONDS_IN_A_DAY);
}

static wk_error *open_tls(const wk_tls_files *files, wk_tls **out)
{
    if (!files->cert)
        return NULL;
    WK_TRY(wk_error_wrap(wk_tls_new(files, true, out), "TLS"));
    describe_tls(*out, files);
    return NULL;
}

static bool has_log_file(const wk_guard_settings *settings)
{
    return settings->access_log && *settings->access_log && strcmp(settings->access_log, "-") != 0;
}

static bool has_files(const wk_guard_settings *settings)
{
    return has_log_file(settings) || settings->api_keys || settings->tls.cert ||
           settings->grpc_tls.cert;
}

static wk_error *open_all(wk_guard *guard)
{
    const wk_guard_settings *settings = guard->settings;
    if (settings->api_keys) {
        WK_TRY(wk_keys_new(settings->api_keys, &guard->keys));
        describe_keys(guard);
    }
    WK_TRY(wk_access_logging_init(&guard->access, settings->access_log));
    WK_TRY(open_tls(&settings->tls, &guard->tls));
    return open_tls(&settings->grpc_tls, &guard->grpc_tls);
}

wk_error *wk_guard_new(const wk_guard_settings *settings, wk_guard **out)
{
    *out = NULL;
    wk_guard *guard = wk_zalloc(sizeof *guard);
    if (!guard)
        return wk_error_no_memory();
    guard->settings = settings;
    sigemptyset(&guard->hangup);
    sigaddset(&guard->hangup, SIGHUP);
    if (has_files(settings))
        pthread_sigmask(SIG_BLOCK, &guard->hangup, NULL);
    wk_error *err = open_all(guard);
    if (err)
        wk_guard_free(guard);
    else
        *out = guard;
    return err;
}

static bool is_local(const char *address)
{
    return wk_unix_path(address) || wk_str_starts(wk_str_of(address), WK_STR("127.")) ||
           strcmp(address, "localhost") == 0 || strcmp(address, "::1") == 0 ||
           strcmp(address, "[::1]") == 0;
}

void wk_guard_listener(const wk_guard *guard, bool is_grpc, wk_listener_config *config)
{
    config->tls = is_grpc && guard->grpc_tls ? guard->grpc_tls : guard->tls;
    config->is_http2 = is_grpc;
    config->handshake_timeout_ns = (uint64_t)guard->settings->handshake_timeout_secs * WK_SECOND;
    config->socket_mode = wk_guard_socket_mode(guard->settings);
    if (guard->keys && !config->tls && !is_local(config->address))
        WK_LIBRARY_LOG(WARN,
                       "API keys reach port %u of %s in plain text; --tls-cert and --tls-key "
                       "encrypt them",
                       config->port, config->address);
}

void wk_guard_frontend(const wk_guard *guard, wk_frontend_config *config)
{
    config->keys = guard->keys;
    config->refuses_uploads = !guard->settings->allow_model_upload;
}

/* Takes err. */
static bool is_reloaded(wk_error *err, const char *what)
{
    if (!err)
        return true;
    WK_LIBRARY_LOG(ERROR, "failed to reload, and keeping the old %s: %s", what, err->message);
    wk_error_free(err);
    return false;
}

static void reload_tls(const wk_guard *guard, wk_tls *tls, const wk_tls_files *files)
{
    if (tls && is_reloaded(wk_tls_reload(tls, guard->loops), "certificates"))
        describe_tls(tls, files);
}

static void *watch(void *argument)
{
    const wk_guard *guard = argument;
    for (int number; sigwait(&guard->hangup, &number) == 0 && !guard->stopping;) {
        if (guard->keys && is_reloaded(wk_keys_reload(guard->keys, guard->loops), "API keys"))
            describe_keys(guard);
        reload_tls(guard, guard->tls, &guard->settings->tls);
        reload_tls(guard, guard->grpc_tls, &guard->settings->grpc_tls);
        if (has_log_file(guard->settings))
            is_reloaded(wk_access_log_reopen(guard->access.log), "access log");
        WK_LIBRARY_LOG(INFO, "SIGHUP is handled");
    }
    return NULL;
}

wk_error *wk_guard_start_log(wk_guard *guard, const wk_loops *loops)
{
    return guard->access.log ? wk_access_log_start(guard->access.log, loops) : NULL;
}

void wk_guard_flush_log(wk_guard *guard)
{
    if (guard)
        wk_access_log_stop(guard->access.log);
}

wk_error *wk_guard_start(wk_guard *guard, wk_loops *loops)
{
    if (!has_files(guard->settings))
        return NULL;
    guard->loops = loops;
    WK_TRY(wk_thread_start(&guard->thread, "whelk-reload", watch, guard));
    guard->has_thread = true;
    return NULL;
}

void wk_guard_stop(wk_guard *guard)
{
    if (!guard || !guard->has_thread)
        return;
    guard->stopping = true;
    pthread_kill(guard->thread, SIGHUP);
    pthread_join(guard->thread, NULL);
    guard->has_thread = false;
}

void wk_guard_free(wk_guard *guard)
{
    if (!guard)
        return;
    wk_access_logging_fini(&guard->access);
    wk_keys_free(guard->keys);
    wk_tls_free(guard->tls);
    wk_tls_free(guard->grpc_tls);
    free(guard);
}
