/* context.c: certificates, keys and policy as an SSL_CTX, and the module's one export. */
#include "base/file.h"
#include "tls/session.h"

#include <openssl/err.h>
#include <pthread.h>

/* For TLS 1.2: forward secrecy and AEAD, which is also what HTTP/2 asks for. */
#define CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"
#define SECURITY_LEVEL 2 /* 112 bits, so RSA keys of 2048 */
#define SECONDS_IN_A_DAY 86400

static bool is_ready;

/* A bundled OpenSSL would look for its settings in a folder of the machine that built it. */
static void set_up(void)
{
    is_ready =
        OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT |
                             OPENSSL_INIT_LOAD_SSL_STRINGS | OPENSSL_INIT_LOAD_CRYPTO_STRINGS,
                         NULL) &&
        wk_tls_sessions_init();
}

static wk_error *bad_file(const char *path, const char *expected)
{
    return wk_errorf(WK_INVALID_ARG, "cannot use '%s' as %s in PEM form: %s", path, expected,
                     wk_tls_take_reason());
}

/* OpenSSL would otherwise ask at the terminal. */
static int refuse_passphrase(char *buffer, int size, int is_for_writing, void *was_asked)
{
    (void)buffer, (void)size, (void)is_for_writing;
    if (was_asked)
        *(bool *)was_asked = true;
    return -1;
}

static wk_error *use_identity(SSL_CTX *context, const wk_tls_files *files)
{
    WK_TRY(wk_path_check_readable(files->cert));
    WK_TRY(wk_path_check_readable(files->key));
    if (SSL_CTX_use_certificate_chain_file(context, files->cert) != 1)
        return bad_file(files->cert, "a certificate");

    bool is_encrypted = false;
    SSL_CTX_set_default_passwd_cb_userdata(context, &is_encrypted);
    bool is_read = SSL_CTX_use_PrivateKey_file(context, files->key, SSL_FILETYPE_PEM) == 1;
    SSL_CTX_set_default_passwd_cb_userdata(context, NULL);
    if (is_encrypted)
        return wk_errorf(WK_INVALID_ARG,
                         "the key in '%s' has a passphrase; 'openssl pkey' writes it without one",
                         files->key);
    if (!is_read && ERR_GET_LIB(ERR_peek_error()) != ERR_LIB_X509)
        return bad_file(files->key, "a private key");
    /* A key of another algorithm is read without complaint. */
    if (!is_read || SSL_CTX_check_private_key(context) != 1)
        return wk_errorf(WK_INVALID_ARG, "the key in '%s' is not that of the certificate in '%s'",
                         files->key, files->cert);
    return NULL;
}

static wk_error *trust(SSL_CTX *context, const char *path)
{
    WK_TRY(wk_path_check_readable(path));
    return SSL_CTX_load_verify_file(context, path) == 1 ? NULL
                                                        : bad_file(path, "a list of authorities");
}

/* OpenSSL's own default is a folder of the machine that built it. */
static wk_error *trust_the_system(SSL_CTX *context)
{
    static const char *const bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                          "/etc/pki/tls/certs/ca-bundle.crt",
                                          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    const char *chosen = getenv("SSL_CERT_FILE");
    if (chosen && *chosen)
        return wk_error_wrap(trust(context, chosen), "SSL_CERT_FILE");
    for (size_t i = 0; i < WK_COUNT_OF(bundles); i++)
        if (wk_path_exists(bundles[i]))
            return trust(context, bundles[i]);
    return wk_errorf(WK_NOT_FOUND, "this machine has no list of certificate authorities; name the "
                                   "server's with --tls-ca=FILE");
}

static wk_error *prepare_client(SSL_CTX *context, const wk_tls_files *files)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return files->ca ? trust(context, files->ca) : trust_the_system(context);
}

/* A resumed session's certificate is not verified again, and each resumption earns a new ticket. */
static SSL_TICKET_RETURN check_ticket(SSL *ssl, SSL_SESSION *session, const unsigned char *key_name,
                                      size_t key_name_size, SSL_TICKET_STATUS status, void *unused)
{
    (void)ssl, (void)key_name, (void)key_name_size, (void)unused;
    if (status != SSL_TICKET_SUCCESS && status != SSL_TICKET_SUCCESS_RENEW)
        return SSL_TICKET_RETURN_IGNORE_RENEW;
    const X509 *peer = SSL_SESSION_get0_peer(session);
    if (peer && X509_cmp_current_time(X509_get0_notAfter(peer)) <= 0)
        return SSL_TICKET_RETURN_IGNORE_RENEW;
    return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

/* Sessions resume by tickets, which need no shared cache. Each context has its own secret for them,
 * so none outlives a reload. */
static wk_error *prepare_server(SSL_CTX *context, const wk_tls_files *files)
{
    static const unsigned char name[] = "whelk";
    SSL_CTX_set_session_id_context(context, name, sizeof name - 1);
    SSL_CTX_set_num_tickets(context, 1);
    SSL_CTX_set_alpn_select_cb(context, wk_tls_select_protocol, NULL);
    if (!files->ca)
        return NULL;
    WK_TRY(trust(context, files->ca));
    STACK_OF(X509_NAME) *names = SSL_load_client_CA_file(files->ca);
    if (!names)
        return bad_file(files->ca, "a list of authorities");
    SSL_CTX_set_client_CA_list(context, names);
    SSL_CTX_set_session_ticket_cb(context, NULL, check_ticket, NULL);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    return NULL;
}

/* Many peers close without TLS's notice. The session tells where that could hide a cut. */
static wk_error *prepare(SSL_CTX *context, const wk_tls_files *files, bool is_server)
{
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION |
                                     SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_AUTO_RETRY | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_security_level(context, SECURITY_LEVEL);
    SSL_CTX_set_default_passwd_cb(context, refuse_passphrase);
    if (SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
        SSL_CTX_set_cipher_list(context, CIPHERS) != 1)
        return wk_errorf(WK_INTERNAL, "OpenSSL refuses whelk's settings: %s", wk_tls_take_reason());
    if (files->cert)
        WK_TRY(use_identity(context, files));
    return is_server ? prepare_server(context, files) : prepare_client(context, files);
}

static wk_error *context_new(const wk_tls_files *files, bool is_server, void **out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    *out = NULL;
    ERR_clear_error();
    SSL_CTX *context =
        is_ready ? SSL_CTX_new(is_server ? TLS_server_method() : TLS_client_method()) : NULL;
    if (!context)
        return wk_errorf(WK_INTERNAL, "cannot start OpenSSL: %s", wk_tls_take_reason());
    wk_error *err = prepare(context, files, is_server);
    ERR_clear_error();
    if (err)
        SSL_CTX_free(context);
    else
        *out = context;
    return err;
}

static void context_free(void *context)
{
    SSL_CTX_free(context);
}

static int64_t seconds_left(void *context)
{
    int days = 0;
    int seconds = 0;
    ASN1_TIME_diff(&days, &seconds, NULL, X509_get0_notAfter(SSL_CTX_get0_certificate(context)));
    return (int64_t)days * SECONDS_IN_A_DAY + seconds;
}

__attribute__((visibility("default"))) const wk_tls_module WK_TLS_MODULE = {
    .context_new = context_new,
    .context_free = context_free,
    .seconds_left = seconds_left,
    .session_new = wk_tls_session_new,
    .transport = &wk_tls_transport,
};
