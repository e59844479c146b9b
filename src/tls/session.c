/* session.c: see session.h. OpenSSL reaches the socket through a BIO of ours, which says "try
 * again" without a system call once the socket is known to be empty or a read has had its share.
 * So a read that wants more input has left no whole record behind, and any other may have.
 *
 * The BIO never refuses a write: what the socket has no room for waits in a backlog. OpenSSL
 * forbids reading after a refused write, and two peers that both obeyed would wait for each other.
 */
#include "tls/session.h"

#include "base/buf.h"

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

/* Beside one record of data, the backlog holds only answers to what is read. Reading stops here. */
#define LONGEST_BACKLOG (2 * RECORD_SIZE)

typedef struct {
    SSL *ssl;
    int fd;
    bool is_http2;

    size_t allowance; /* of bytes that this call may still take from the socket */
    wk_buf backlog;
    size_t unsent; /* bytes of data that went to the backlog, and are not yet reported as written */
    size_t refused; /* the size of a write that wanted input and must be repeated, or 0 */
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

/* Returns how many bytes the socket took, or -1 if it has failed. */
static ssize_t send_some(const session *self, const char *bytes, size_t size)
{
    ssize_t count = send(self->fd, bytes, size, MSG_NOSIGNAL | (self->more_follows ? MSG_MORE : 0));
    return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : count;
}

static int write_socket(BIO *bio, const char *bytes, int size)
{
    session *self = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    ssize_t count = self->backlog.len ? 0 : send_some(self, bytes, (size_t)size);
    if (count >= 0 && count < size)
        wk_buf_add(&self->backlog, bytes + count, (size_t)(size - count));
    return count < 0 || self->backlog.failed ? -1 : size;
}

/* Whether nothing is left to wait for, which is also so once the session is broken. */
static bool send_backlog(session *self)
{
    wk_buf *backlog = &self->backlog;
    if (!backlog->len)
        return true;
    ssize_t count = send_some(self, backlog->ptr, backlog->len);
    self->broken |= count < 0;
    if (self->broken || (size_t)count == backlog->len) {
        wk_buf_fini(backlog);
        return true;
    }
    backlog->len -= (size_t)count;
    memmove(backlog->ptr, backlog->ptr + count, backlog->len);
    return false;
}

static long control_socket(BIO *bio, int command, long number, void *pointer)
{
    (void)number;
    const session *self = BIO_get_data(bio);
    if (command == BIO_C_GET_FD) {
        if (pointer)
            *(int *)pointer = self->fd;
        return self->fd;
    }
    return command == BIO_CTRL_EOF ? self->at_end : command == BIO_CTRL_FLUSH;
}

bool wk_tls_sessions_init(void)
{
    int index = BIO_get_new_index();
    if (index < 0)
        return false;
    socket_method = BIO_meth_new(index | BIO_TYPE_SOURCE_SINK | BIO_TYPE_DESCRIPTOR, "whelk");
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
    if (self->failure)
        return;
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

/* OpenSSL reads the socket to its end only if no notice of the close came first. A request marks
 * its own end, but a reply need not. */
static WK_COLD void note_end_of_input(session *self)
{
    self->input_ended = true;
    if (self->at_end && !SSL_is_server(self->ssl))
        self->failure = strdup("the connection was cut before the reply was known to be whole");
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
    if (!send_backlog(self))
        return WK_HANDSHAKE_WRITES;
    self->allowance = READ_SHARE;
    ERR_clear_error();
    int error =
        self->broken ? SSL_ERROR_SYSCALL : SSL_get_error(self->ssl, SSL_do_handshake(self->ssl));
    if (error == SSL_ERROR_NONE || error == SSL_ERROR_WANT_READ) {
        if (self->backlog.len)
            return WK_HANDSHAKE_WRITES;
        if (error == SSL_ERROR_WANT_READ)
            return WK_HANDSHAKE_READS;
        self->needs = SSL_has_pending(self->ssl) ? WK_HOLDS_INPUT : 0;
        return WK_HANDSHAKE_DONE;
    }
    note_failure(self, error);
    return WK_HANDSHAKE_FAILED;
}

/* Returns how many bytes it put in buffer. */
static size_t decrypt(session *self, char *buffer, size_t size)
{
    size_t total = 0;
    self->allowance = READ_SHARE;
    while (total < size && self->backlog.len < LONGEST_BACKLOG &&
           (self->allowance || SSL_has_pending(self->ssl))) {
        size_t count = 0;
        ERR_clear_error();
        int result = SSL_read_ex(self->ssl, buffer + total, size - total, &count);
        if (result == 1) {
            total += count;
            self->allowance += self->allowance ? count + count / 16 : 0;
            continue;
        }
        int error = SSL_get_error(self->ssl, result);
        if (error == SSL_ERROR_ZERO_RETURN)
            note_end_of_input(self);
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
    if (!self->unsent || self->backlog.len >= LONGEST_BACKLOG)
        send_backlog(self); /* which is otherwise left to the write that waits */
    size_t count = self->input_ended || self->broken ? 0 : decrypt(self, buffer, size);
    if (self->backlog.len >= (self->unsent ? LONGEST_BACKLOG : 1))
        self->needs = WK_HOLDS_INPUT | WK_READ_NEEDS_ROOM;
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

/* Returns how many bytes OpenSSL took. It reads only if the peer has stopped inside a message of
 * TLS's own, such as a KeyUpdate. */
static size_t write_record(session *self, wk_str record)
{
    size_t taken = 0;
    self->allowance = READ_SHARE;
    ERR_clear_error();
    int error = SSL_get_error(self->ssl, SSL_write_ex(self->ssl, record.ptr, record.len, &taken));
    self->refused = error == SSL_ERROR_WANT_READ ? record.len : 0;
    if (self->refused)
        self->needs = WK_WRITE_NEEDS_INPUT;
    else if (error != SSL_ERROR_NONE)
        note_failure(self, error);
    else if (self->allowance != READ_SHARE && SSL_has_pending(self->ssl))
        self->needs = WK_HOLDS_INPUT;
    return taken;
}

/* A record that the socket took only part of is counted by the call that sends the rest, so that
 * the connection waits for room until then. */
static ssize_t tls_write(void *state, int fd, const struct iovec *pieces, size_t count)
{
    (void)fd;
    session *self = state;
    char room[RECORD_SIZE];
    cursor at = {pieces, pieces + count, 0};
    size_t total = 0;
    self->needs &= ~(unsigned)WK_WRITE_NEEDS_INPUT;
    if (send_backlog(self)) {
        self->needs &= WK_HOLDS_INPUT;
        total = take_record(&at, self->unsent, room).len;
        self->unsent -= total;
    }
    while (at.piece != at.end && !self->backlog.len && !self->broken) {
        wk_str record = take_record(&at, self->refused ? self->refused : RECORD_SIZE, room);
        self->more_follows = at.piece != at.end;
        size_t taken = write_record(self, record);
        self->more_follows = false;
        *(self->backlog.len ? &self->unsent : &total) += taken;
        if (taken < record.len)
            break;
    }
    if (total && !self->broken)
        return (ssize_t)total;
    errno = self->broken ? EPROTO : EAGAIN;
    return -1;
}

static bool tls_finish(void *state, int fd)
{
    session *self = state;
    self->allowance = 0;
    if (!self->finished && !self->broken && SSL_is_init_finished(self->ssl))
        SSL_shutdown(self->ssl);
    ERR_clear_error();
    self->finished = true;
    self->needs = 0;
    if (!send_backlog(self))
        return false;
    shutdown(fd, SHUT_WR);
    return true;
}

static void free_session(void *state)
{
    session *self = state;
    SSL_free(self->ssl);
    wk_buf_fini(&self->backlog);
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
