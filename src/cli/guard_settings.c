/* guard_settings.c: see guard_settings.h. A flag that asks for protection is never passed over. */
#include "cli/guard_settings.h"

#include "net/unix_socket.h"

static wk_error *need(const char *flag, const char *other, const char *its_value)
{
    return its_value ? NULL : wk_errorf(WK_INVALID_ARG, "--%s needs --%s=FILE", flag, other);
}

static void drop(const char *flag, const char **value, const char *needed, wk_buf *warnings)
{
    if (*value)
        wk_buf_addf(warnings, "--%s has no effect: it needs --%s=true\n", flag, needed);
    *value = NULL;
}

/* As in Triton, --grpc-use-ssl-mutual turns TLS on whatever its value. */
static wk_error *complete_grpc(wk_guard_settings *settings, wk_buf *warnings)
{
    wk_tls_files *own = &settings->grpc_tls;
    const char *flag = settings->grpc_mutual >= 0 ? "grpc-use-ssl-mutual" : "grpc-use-ssl";
    if (settings->grpc_mutual > 0)
        WK_TRY(need(flag, "grpc-root-cert", own->ca));
    else
        drop("grpc-root-cert", &own->ca, "grpc-use-ssl-mutual", warnings);
    if (!settings->grpc_use_ssl && settings->grpc_mutual < 0) {
        drop("grpc-server-cert", &own->cert, flag, warnings);
        drop("grpc-server-key", &own->key, flag, warnings);
        return NULL;
    }
    if (!own->cert && !own->key) {
        own->cert = settings->tls.cert;
        own->key = settings->tls.key;
    }
    if (!own->ca)
        own->ca = settings->tls.ca;
    WK_TRY(need(flag, "grpc-server-cert", own->cert));
    return need(flag, "grpc-server-key", own->key);
}

wk_error *wk_guard_settings_complete(wk_guard_settings *settings, wk_buf *warnings)
{
    const char *mode = settings->socket_mode;
    if (!*mode || strlen(mode) > 4 || mode[strspn(mode, "01234567")] ||
        wk_guard_socket_mode(settings) > 0777)
        return wk_errorf(WK_INVALID_ARG,
                         "--unix-socket-mode: expected an octal mode such as 660, got '%s'", mode);
    const wk_tls_files *tls = &settings->tls;
    if (tls->cert)
        WK_TRY(need("tls-cert", "tls-key", tls->key));
    if (tls->key || tls->ca)
        WK_TRY(need(tls->key ? "tls-key" : "tls-client-ca", "tls-cert", tls->cert));
    return complete_grpc(settings, warnings);
}

unsigned wk_guard_socket_mode(const wk_guard_settings *settings)
{
    return (unsigned)strtoul(settings->socket_mode, NULL, 8);
}

const char *wk_guard_address_beside(const char *http_address)
{
    return wk_unix_path(http_address) ? "127.0.0.1" : http_address;
}
