/* session.c: see session.h. OpenSSL reaches the socket through a BIO of ours, which says "try
 * again" without a system call once the socket is known to be empty or a read has had its share.
 * So a read that wants more input has left no whole record behind, and any other may have. */
#include "tls/session.h"

#include "base/str.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#define RECORD_SIZE ((size_t)SSL3_RT_MAX_PLAIN_LENGTH)

/* What a call may take from the socket beyond the data that it gets out. Records that are empty,
 * tiny or TLS's own cost a hundred times as much for each byte. */
#define READ_SHARE ((size_t)64 << 10)

typedef struct {
    SSL *ssl;
    int fd;
    bool is_http2;

    size_t allowance; /* of bytes that this call may still take from the socket */
    size_t unsent;    /* the size of a record whose write must be repeated, or 0 */
    bool more_follows;
    bool has_heard;
    bool at_end; /* of the socket's input */
    char first_bytes[4];

    unsigned needs;
    bool input_ended;
    bool broken; /* OpenSSL must not be called again */
    bool finished;
    char *failure;
} session;

static BIO_METHOD *socket_method;

/* ---- The socket ---- */

static int read_socket(BIO *bio, char *buffer, int size)
{
    session *self = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    ssize_t count = self->allowance ? recv(self->fd, buffer, (size_t)size, 0) : -1;
    if (count < 0 && (!self->allowance || errno == EAGAIN || errno == EINTR))
        BIO_set_retry_read(bio);
    if (count > 0 && !self->has_heard)
        memcpy(self->first_bytes, buffer, WK_MIN((size_t)count, sizeof self->first_bytes));
    self->has_heard |= count > 0;
    self->at_end |= count == 0;
    self->allowance -= count < size ? self->allowance : WK_MIN((size_t)size, self->allowance);
    return (int)count;
}

static int write_socket(BIO *bio, const char *bytes, int size)
{
    const session *self = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    ssize_t count =
        send(self->fd, bytes, (size_t)size, MSG_NOSIGNAL | (self->more_follows ? MSG_MORE : 0));
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        BIO_set_retry_write(bio);
    return (int)count;
}

static long control_socket(BIO *bio, int command, long number, void *pointer)
{
    (void)number, (void)pointer;
    if (command == BIO_CTRL_EOF)
        return ((const session *)BIO_get_data(bio))->at_end;
    return command == BIO_CTRL_FLUSH;
}

bool wk_tls_sessions_init(void)
{
    socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "whelk");
    return socket_method && BIO_meth_set_read(socket_method, read_socket) &&
           BIO_meth_set_write(socket_method, write_socket) &&
           BIO_meth_set_ctrl(socket_method, control_socket);
}

/* ---- Failures ---- */

const char *wk_tls_take_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "no reason is given";
}

/* Over HTTP/1.1 a person gets to read why. gRPC's clients would take any greeting for a connection
 * that works, and try again until their deadline, so they get none. */
static void answer_plain_text(const session *self)
{
    static const char reply[] =
        "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
        "{\"error\":\"this port speaks TLS, and the request came in plain text\"}";
    if (memcmp(self->first_bytes, "PRI ", sizeof self->first_bytes) != 0)
        send(self->fd, reply, sizeof reply - 1, MSG_NOSIGNAL);
}

static bool heard_plain_text(const session *self)
{
    return self->has_heard && self->first_bytes[0] != SSL3_RT_HANDSHAKE &&
           self->first_bytes[0] != SSL3_RT_ALERT;
}

/* A client that goes without a word is a probe of the port, and no failure. */
static WK_COLD void note_failure(session *self, int error)
{
    bool is_server = SSL_is_server(self->ssl);
    long verdict = SSL_get_verify_result(self->ssl);
    const char *reason = wk_tls_take_reason();
    self->broken = true;
    if (is_server && heard_plain_text(self)) {
        answer_plain_text(self);
        self->failure = strdup("the client sent plain text, not TLS");
    } else if (verdict != X509_V_OK) {
        self->failure =
            wk_strf("the %s's certificate is not accepted: %s", is_server ? "client" : "server",
                    X509_verify_cert_error_string(verdict));
    } else if (!is_server && (heard_plain_text(self) || !self->has_heard)) {
        self->failure = strdup("the server does not answer in TLS on this port");
    } else if (error == SSL_ERROR_SSL && self->has_heard) {
        self->failure = strdup(reason);
    }
}

static const char *failure(void *state)
{
    return ((const session *)state)->failure;
}

/* ---- The transport ---- */

static unsigned needs(void *state)
{
    return ((const session *)state)->needs;
}

static wk_handshake shake(void *state)
{
    session *self = state;
    self->allowance = READ_SHARE;
    ERR_clear_error();
    int error = SSL_get_error(self->ssl, SSL_do_handshake(self->ssl));
    if (error == SSL_ERROR_NONE) {
        self->needs = SSL_has_pending(self->ssl) ? WK_HOLDS_INPUT : 0;
        return WK_HANDSHAKE_DONE;
    }
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return error == SSL_ERROR_WANT_READ ? WK_HANDSHAKE_READS : WK_HANDSHAKE_WRITES;
    note_failure(self, error);
    return WK_HANDSHAKE_FAILED;
}

/* Returns how many bytes it put in buffer. */
static size_t decrypt(session *self, char *buffer, size_t size)
{
    size_t total = 0;
    self->allowance = READ_SHARE;
    while (total < size && (self->allowance || SSL_has_pending(self->ssl))) {
        size_t count = 0;
        ERR_clear_error();
        int result = SSL_read_ex(self->ssl, buffer + total, size - total, &count);
        if (result == 1) {
            total += count;
            self->allowance += self->allowance ? count + count / 16 : 0;
            continue;
        }
        int error = SSL_get_error(self->ssl, result);
        if (error == SSL_ERROR_WANT_WRITE)
            self->needs = WK_HOLDS_INPUT | WK_READ_NEEDS_ROOM;
        else if (error == SSL_ERROR_ZERO_RETURN)
            self->input_ended = true;
        else if (error != SSL_ERROR_WANT_READ)
            note_failure(self, error);
        return total;
    }
    if (SSL_has_pending(self->ssl))
        self->needs = WK_HOLDS_INPUT;
    return total;
}

static ssize_t tls_read(void *state, int fd, void *buffer, size_t size)
{
    session *self = state;
    self->needs = 0;
    if (self->finished)
        return recv(fd, buffer, size, 0); /* it is only dropped */
    size_t count = self->input_ended || self->broken ? 0 : decrypt(self, buffer, size);
    if (count && (self->input_ended || self->broken))
        self->needs = WK_HOLDS_INPUT; /* the next read tells of the end */
    if (count || self->input_ended)
        return (ssize_t)count;
    errno = self->broken ? EPROTO : EAGAIN;
    return -1;
}

typedef struct {
    const struct iovec *piece;
    const struct iovec *end;
    size_t offset; /* in *piece */
} cursor;

/* Takes up to `most` bytes, which are copied to room if they lie in several pieces. */
static wk_str take_record(cursor *at, size_t most, char room[RECORD_SIZE])
{
    size_t size = 0;
    while (at->piece != at->end && size < most) {
        const char *bytes = (const char *)at->piece->iov_base + at->offset;
        size_t part = WK_MIN(at->piece->iov_len - at->offset, most - size);
        at->offset += part;
        if (at->offset == at->piece->iov_len)
            *at = (cursor){at->piece + 1, at->end, 0};
        if (!size && (part == most || at->piece == at->end))
            return (wk_str){bytes, part};
        memcpy(room + size, bytes, part);
        size += part;
    }
    return (wk_str){room, size};
}

/* A record that the socket took only part of is not counted. The next call then starts with the
 * same bytes, and as many, as OpenSSL requires. */
static ssize_t tls_write(void *state, int fd, const struct iovec *pieces, size_t count)
{
    (void)fd;
    session *self = state;
    char room[RECORD_SIZE];
    size_t total = 0;
    int error = SSL_ERROR_NONE;
    self->allowance = 0;
    for (cursor at = {pieces, pieces + count, 0}; at.piece != at.end && !self->broken;) {
        wk_str record = take_record(&at, self->unsent ? self->unsent : RECORD_SIZE, room);
        size_t taken = 0;
        self->more_follows = at.piece != at.end;
        ERR_clear_error();
        error = SSL_get_error(self->ssl, SSL_write_ex(self->ssl, record.ptr, record.len, &taken));
        self->more_follows = false;
        self->unsent = error == SSL_ERROR_WANT_WRITE ? record.len : 0;
        if (error == SSL_ERROR_WANT_WRITE)
            break;
        /* Without renegotiation, a write wants input only if the peer stops inside a message. */
        if (error != SSL_ERROR_NONE)
            note_failure(self, error);
        total += taken;
        if (taken < record.len)
            break;
    }
    if (total && !self->broken)
        return (ssize_t)total;
    errno = self->broken ? EPROTO : EAGAIN;
    return -1;
}

static void tls_finish(void *state, int fd)
{
    session *self = state;
    self->allowance = 0;
    if (!self->broken && SSL_is_init_finished(self->ssl))
        SSL_shutdown(self->ssl);
    ERR_clear_error();
    self->finished = true;
    self->needs = 0;
    shutdown(fd, SHUT_WR);
}

static void free_session(void *state)
{
    session *self = state;
    SSL_free(self->ssl);
    free(self->failure);
    free(self);
}

static void tls_close(void *state, int fd)
{
    free_session(state);
    close(fd);
}

const wk_transport wk_tls_transport = {
    .read = tls_read,
    .write = tls_write,
    .finish = tls_finish,
    .close = tls_close,
    .shake = shake,
    .needs = needs,
    .failure = failure,
};

/* ---- A new session ---- */

/* In ALPN's form: each name follows its length. */
static wk_str protocols(const session *self)
{
    if (self->is_http2)
        return WK_STR("\2h2");
    return SSL_is_server(self->ssl) ? WK_STR("\10http/1.1\10http/1.0") : WK_STR("\10http/1.1");
}

int wk_tls_select_protocol(SSL *ssl, const unsigned char **out, unsigned char *out_size,
                           const unsigned char *offered, unsigned offered_size, void *unused)
{
    (void)unused;
    wk_str ours = protocols(BIO_get_data(SSL_get_rbio(ssl)));
    int found = SSL_select_next_proto((unsigned char **)out, out_size, (const uint8_t *)ours.ptr,
                                      (unsigned)ours.len, offered, offered_size);
    return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* An address is checked against the certificate's addresses, and is not sent as a name. */
static bool become_client(session *self, const char *server_name)
{
    SSL_set_connect_state(self->ssl);
    SSL_set_hostflags(self->ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    wk_str ours = protocols(self);
    if (SSL_set_alpn_protos(self->ssl, (const uint8_t *)ours.ptr, (unsigned)ours.len) != 0)
        return false;
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(self->ssl), server_name) == 1)
        return true;
    /* An empty name would turn the check off. */
    return *server_name && SSL_set1_host(self->ssl, server_name) == 1 &&
           SSL_set_tlsext_host_name(self->ssl, server_name) == 1;
}

void *wk_tls_session_new(void *context, int fd, bool is_http2, const char *server_name)
{
    session *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (session){.ssl = SSL_new(context), .fd = fd, .is_http2 = is_http2};
    BIO *bio = self->ssl ? BIO_new(socket_method) : NULL;
    if (bio) {
        BIO_set_data(bio, self);
        BIO_set_init(bio, 1);
        SSL_set_bio(self->ssl, bio, bio);
        if (!server_name)
            SSL_set_accept_state(self->ssl);
        if (!server_name || become_client(self, server_name))
            return self;
    }
    ERR_clear_error();
    free_session(self);
    return NULL;
}
