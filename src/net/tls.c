/* tls.c: see tls.h. The module's symbols are bound at once and kept to itself, so that it and an
 * engine with a BoringSSL of its own never call each other's. It is never unloaded. */
#include "net/tls.h"

#include "base/file.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

struct wk_tls {
    const wk_tls_module *module;
    wk_tls_files files;
    bool is_server;
    _Atomic(void *) context; /* a reload releases it, and the loops acquire it */
};

/* It lies in tls/ beside the server's library. Sets *err if it returns NULL. */
static const wk_tls_module *open_module(wk_error **err)
{
    Dl_info server;
    void *landmark = dlsym(RTLD_DEFAULT, "WHELK_Version");
    if (!landmark || !dladdr(landmark, &server)) {
        *err = wk_errorf(WK_UNSUPPORTED, "this program has no TLS: it lacks whelk's library");
        return NULL;
    }
    int folder_length = (int)(wk_path_name(server.dli_fname) - server.dli_fname);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*stls/libwhelk_tls.so", folder_length, server.dli_fname);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const wk_tls_module *module = library ? dlsym(library, WK_TLS_MODULE_NAME) : NULL;
    if (!module)
        *err = wk_errorf(WK_NOT_FOUND, "cannot load TLS: %s", dlerror());
    return module;
}

wk_error *wk_tls_new(const wk_tls_files *files, bool is_server, wk_tls **out)
{
    *out = NULL;
    wk_error *err = NULL;
    const wk_tls_module *module = open_module(&err);
    if (!module)
        return err;
    void *context;
    WK_TRY(module->context_new(files, is_server, &context));
    *out = malloc(sizeof **out);
    if (!*out) {
        module->context_free(context);
        return wk_error_no_memory();
    }
    **out = (wk_tls){.module = module, .files = *files, .is_server = is_server, .context = context};
    return NULL;
}

static void *context_of(const wk_tls *tls)
{
    return atomic_load_explicit(&tls->context, memory_order_acquire);
}

wk_error *wk_tls_reload(wk_tls *tls, wk_loops *loops)
{
    void *context;
    WK_TRY(tls->module->context_new(&tls->files, tls->is_server, &context));
    context = atomic_exchange_explicit(&tls->context, context, memory_order_acq_rel);
    wk_loops_await_callbacks(loops);
    tls->module->context_free(context);
    return NULL;
}

int64_t wk_tls_seconds_left(const wk_tls *tls)
{
    return tls->module->seconds_left(context_of(tls));
}

wk_error *wk_tls_conn_new(wk_loop *loop, int fd, wk_tls_use use, wk_conn_config config,
                          wk_conn **out)
{
    config.transport = use.tls ? use.tls->module->transport : &wk_plain_transport;
    if (use.tls) {
        config.transport_state =
            use.tls->module->session_new(context_of(use.tls), fd, use.is_http2, use.server_name);
        if (!config.transport_state) {
            close(fd);
            return wk_error_no_memory();
        }
    }
    wk_error *err = wk_conn_new(loop, fd, &config, out);
    if (err)
        config.transport->close(config.transport_state, fd);
    return err;
}

void wk_tls_free(wk_tls *tls)
{
    if (tls)
        tls->module->context_free(context_of(tls));
    free(tls);
}
