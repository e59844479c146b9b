/* line.c: the memory's first byte is the worker's receipt, and the message follows at START. The
 * memory is sealed against shrinking, so no access can fault. */
#include "python/host/line.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define START ((size_t)8)
#define FIRST_BYTES ((size_t)64 << 10)

/* Pages beyond this go back to the system, once that many messages in a row have needed none. */
#define KEPT_BYTES ((size_t)8 << 20)
#define SMALL_ONES_TO_TRIM 32

typedef struct {
    uint32_t kind;
    uint32_t count;
    uint64_t length;
} bell;

static bool map_all(wk_py_line *line)
{
    struct stat status;
    if (fstat(line->memory, &status) != 0)
        return false;
    size_t size = (size_t)status.st_size;
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, line->memory, 0);
    if (base == MAP_FAILED)
        return false;
    if (line->base)
        munmap(line->base, line->mapped);
    line->base = base;
    line->mapped = size;
    return true;
}

/* The worker may have made the memory larger than this already, which the seal then keeps. */
static bool grow(wk_py_line *line, size_t needed)
{
    size_t size = FIRST_BYTES;
    while (size < needed)
        size *= 2;
    return (ftruncate(line->memory, (off_t)size) == 0 || errno == EPERM) && map_all(line);
}

wk_error *wk_py_line_init(wk_py_line *line, int *far_socket)
{
    int ends[2] = {-1, -1};
    *line = (wk_py_line){.memory = memfd_create("whelk-python", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    bool is_made = line->memory >= 0 && fcntl(line->memory, F_ADD_SEALS, F_SEAL_SHRINK) == 0 &&
                   grow(line, FIRST_BYTES) &&
                   socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
    line->socket = ends[0];
    *far_socket = ends[1];
    return is_made ? NULL
                   : wk_errorf(WK_UNAVAILABLE, "cannot open a line to the Python worker: %s",
                               strerror(errno));
}

void wk_py_line_fini(wk_py_line *line)
{
    if (line->base)
        munmap(line->base, line->mapped);
    if (line->memory >= 0)
        close(line->memory);
    if (line->socket >= 0)
        close(line->socket);
}

void wk_py_line_cut(wk_py_line *line)
{
    shutdown(line->socket, SHUT_RDWR);
}

char *wk_py_line_add(wk_py_line *line, size_t size)
{
    size_t at = START + line->length;
    if (line->failure)
        return NULL;
    if (size > line->mapped - at) {
        errno = ENOMEM;
        if (size > SIZE_MAX / 4 || !grow(line, at + size)) {
            line->failure = errno;
            return NULL;
        }
    }
    line->length += size;
    return line->base + at;
}

wk_error *wk_py_line_check(const wk_py_line *line)
{
    if (!line->failure)
        return NULL;
    return wk_errorf(WK_UNAVAILABLE, "cannot grow the memory shared with the Python worker: %s",
                     strerror(line->failure));
}

/* While it is this side's turn, with a message of this length in the memory. */
static void trim(wk_py_line *line, size_t length)
{
    if (START + length > KEPT_BYTES) {
        line->is_swollen = true;
        line->small_ones = 0;
    } else if (line->is_swollen && ++line->small_ones == SMALL_ONES_TO_TRIM) {
        line->is_swollen = false;
        madvise(line->base + KEPT_BYTES, line->mapped - KEPT_BYTES, MADV_REMOVE);
    }
}

bool wk_py_line_send(wk_py_line *line, wk_py_kind kind)
{
    bell ring = {kind, line->count, line->length};
    trim(line, line->length);
    line->base[0] = 0;
    return TEMP_FAILURE_RETRY(send(line->socket, &ring, sizeof ring, MSG_NOSIGNAL)) == sizeof ring;
}

bool wk_py_line_receive(wk_py_line *line, wk_py_message *message)
{
    bell ring;
    wk_py_line_clear(line);
    ssize_t size = TEMP_FAILURE_RETRY(recv(line->socket, &ring, sizeof ring, MSG_TRUNC));
    if (size != sizeof ring || ring.kind >= WK_PY_KIND_COUNT) {
        line->is_garbled = size > 0;
        return false;
    }
    if (ring.length > line->mapped - START &&
        (!map_all(line) || ring.length > line->mapped - START)) {
        line->is_garbled = true;
        return false;
    }
    trim(line, ring.length);
    *message = (wk_py_message){ring.kind, ring.count, {line->base + START, ring.length}};
    return true;
}

bool wk_py_line_await(const wk_py_line *line, uint64_t deadline_ns)
{
    struct pollfd watch = {.fd = line->socket, .events = POLLIN};
    for (;;) {
        uint64_t now_ns = wk_now_ns();
        uint64_t left_ms = now_ns < deadline_ns ? (deadline_ns - now_ns) / WK_MS + 1 : 0;
        if (poll(&watch, 1, (int)WK_MIN(left_ms, INT_MAX)) > 0)
            return true;
        if (!left_ms)
            return false;
    }
}

bool wk_py_line_was_taken(const wk_py_line *line)
{
    return line->base[0] != 0;
}
