/* access_log.c: see access_log.h. The writer holds a lane's lock only to swap its buffer for an
 * empty one. A loop makes a system call only for the first line of a buffer, to wake the writer,
 * which then lets more lines gather. */
#include "net/access_log.h"

#include "base/clock.h"
#include "base/siphash.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define LANE_LIMIT (((size_t)8 << 20) - ((size_t)32 << 10)) /* a last line fits in 8 MiB too */
#define LARGEST_KEPT_BUFFER ((size_t)2 << 20)
#define LANE_ALIGNMENT 128 /* so that no two loops share a cache line */
#define GATHER_US 20000
#define LOOK_MS 100
#define LAST_WAIT_NS (2 * WK_SECOND)
#define FILE_MODE 0640

struct wk_access_lane {
    _Alignas(LANE_ALIGNMENT) wk_access_log *log;
    uint64_t id_seed[2]; /* the loop's index, and a count of its own */
    pthread_mutex_t lock;
    wk_buf lines;     /* lock */
    uint64_t dropped; /* lock */
    wk_buf spare;     /* the writer's */
};

struct wk_access_log {
    wk_access_log_config config;
    atomic_int next_fd; /* a reopened file that the writer has yet to take, or -1 */
    wk_digest id_secret;
    wk_access_lane *lanes;
    unsigned lane_count;
    sem_t wake;
    _Atomic uint64_t give_up_ns; /* WK_NEVER until the log is stopped */

    pthread_mutex_t stop_lock;
    pthread_t thread;
    bool has_thread; /* stop_lock */

    /* The writer's. */
    int fd;
    bool is_mid_line; /* a failed write has left part of a line in the file */
};

wk_access_log *wk_access_log_in_use;

/* ---- The loops' side ---- */

wk_access_lane *wk_access_log_lane(wk_access_log *log, const wk_loop *loop)
{
    return &log->lanes[wk_loop_index(loop)];
}

void wk_access_lane_add(wk_access_lane *lane, void (*write)(wk_buf *out, const void *argument),
                        const void *argument)
{
    pthread_mutex_lock(&lane->lock);
    wk_buf *lines = &lane->lines;
    size_t before = lines->len;
    if (write && before < LANE_LIMIT)
        write(lines, argument);
    if (lines->failed)
        *lines = (wk_buf){.ptr = lines->ptr, .len = before, .capacity = lines->capacity};
    lane->dropped += lines->len == before;
    pthread_mutex_unlock(&lane->lock);
    if (!before)
        sem_post(&lane->log->wake);
}

wk_str wk_access_lane_make_id(wk_access_lane *lane, char out[WK_ACCESS_ID_SIZE])
{
    lane->id_seed[1]++;
    wk_siphash hash;
    wk_siphash_init(&hash, lane->log->id_secret);
    wk_siphash_add(&hash, lane->id_seed, sizeof lane->id_seed);
    wk_digest digest = wk_siphash_finish(&hash);
    for (unsigned i = 0; i < WK_ACCESS_ID_SIZE; i++)
        out[i] = "0123456789abcdef"[digest.words[i / 16] >> (i % 16 * 4) & 15];
    return (wk_str){out, WK_ACCESS_ID_SIZE};
}

/* ---- The writer ---- */

static void report_dropped(wk_access_log *log)
{
    uint64_t count = 0;
    for (wk_access_lane *lane = log->lanes; lane < log->lanes + log->lane_count; lane++) {
        pthread_mutex_lock(&lane->lock);
        count += lane->dropped;
        lane->dropped = 0;
        pthread_mutex_unlock(&lane->lock);
    }
    if (count)
        log->config.lost(log->config.context, count, "they came faster than they could be written");
}

/* A reader may stop for good, and the writer has drops to report and an exit to allow. */
static bool await_room(wk_access_log *log)
{
    while (wk_now_ns() < log->give_up_ns) {
        if (poll(&(struct pollfd){.fd = log->fd, .events = POLLOUT}, 1, LOOK_MS) != 0)
            return true;
        report_dropped(log);
    }
    errno = ETIMEDOUT;
    return false;
}

/* A pipe with room takes this much without waiting, and keeps other writers out of it. */
static size_t piece_for_pipe(wk_str text)
{
    const char *end = text.len > PIPE_BUF ? memrchr(text.ptr, '\n', PIPE_BUF) : NULL;
    return end ? (size_t)(end + 1 - text.ptr) : WK_MIN(text.len, (size_t)PIPE_BUF);
}

/* Leaves in *text what could not be written, and the cause in errno. */
static bool write_all(wk_access_log *log, wk_str *text)
{
    struct stat status;
    bool is_file = fstat(log->fd, &status) == 0 && S_ISREG(status.st_mode);
    while (text->len && (is_file || await_room(log))) {
        ssize_t count = write(log->fd, text->ptr, is_file ? text->len : piece_for_pipe(*text));
        if (count < 0 && errno != EINTR && errno != EAGAIN)
            break;
        if (count > 0) {
            log->is_mid_line = text->ptr[count - 1] != '\n';
            *text = (wk_str){text->ptr + count, text->len - (size_t)count};
        }
    }
    return !text->len;
}

static void take_reopened(wk_access_log *log)
{
    int fd = atomic_exchange(&log->next_fd, -1);
    if (fd < 0)
        return;
    close(log->fd);
    log->fd = fd;
}

static void write_lines(wk_access_log *log, wk_str lines)
{
    wk_str line_end = log->is_mid_line ? WK_STR("\n") : WK_STR("");
    if (write_all(log, &line_end) && write_all(log, &lines))
        return;
    const char *reason = errno == ETIMEDOUT ? "its reader has stopped" : strerror(errno);
    uint64_t count = 0;
    for (; lines.len; count++)
        wk_str_cut(&lines, '\n');
    log->config.lost(log->config.context, count, reason);
}

static void empty_lane(wk_access_lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    wk_buf full = lane->lines;
    lane->lines = lane->spare;
    pthread_mutex_unlock(&lane->lock);
    take_reopened(lane->log);
    if (full.len)
        write_lines(lane->log, wk_buf_str(&full));
    full.len = 0;
    if (full.capacity > LARGEST_KEPT_BUFFER)
        wk_buf_fini(&full);
    lane->spare = full;
}

static void *run_writer(void *argument)
{
    wk_access_log *log = argument;
    for (bool is_last = false; !is_last;) {
        TEMP_FAILURE_RETRY(sem_wait(&log->wake));
        if (log->give_up_ns == WK_NEVER)
            usleep(GATHER_US);
        while (sem_trywait(&log->wake) == 0)
            continue;
        is_last = log->give_up_ns != WK_NEVER;
        for (unsigned i = 0; i < log->lane_count; i++)
            empty_lane(&log->lanes[i]);
        report_dropped(log);
    }
    return NULL;
}

/* ---- Its life ---- */

/* Without O_NONBLOCK, a named pipe that has no reader would hold up the server. */
static wk_error *open_file(const char *path, int *out)
{
    *out = strcmp(path, "-") == 0
               ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
               : open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, FILE_MODE);
    if (*out >= 0)
        return NULL;
    return wk_errorf(WK_UNAVAILABLE, "cannot open '%s': %s", path,
                     errno == ENXIO ? "it is a socket, or a pipe that nothing reads"
                                    : strerror(errno));
}

wk_error *wk_access_log_new(const wk_access_log_config *config, wk_access_log **out)
{
    *out = NULL;
    wk_access_log *log = malloc(sizeof *log);
    if (!log)
        return wk_error_no_memory();
    *log = (wk_access_log){.config = *config,
                           .fd = -1,
                           .next_fd = -1,
                           .give_up_ns = WK_NEVER,
                           .stop_lock = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&log->wake, 0, 0);
    wk_error *err =
        getentropy(&log->id_secret, sizeof log->id_secret) == 0
            ? open_file(config->path, &log->fd)
            : wk_errorf(WK_UNAVAILABLE, "the system gives no random bytes: %s", strerror(errno));
    if (err)
        wk_access_log_free(log);
    else
        *out = log;
    return err;
}

wk_error *wk_access_log_start(wk_access_log *log, const wk_loops *loops)
{
    unsigned count = wk_loops_count(loops);
    log->lanes = aligned_alloc(_Alignof(wk_access_lane), count * sizeof *log->lanes);
    if (!log->lanes)
        return wk_error_no_memory();
    log->lane_count = count;
    for (unsigned i = 0; i < count; i++)
        log->lanes[i] =
            (wk_access_lane){.log = log, .id_seed = {i}, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&log->stop_lock);
    wk_error *err = wk_thread_start(&log->thread, "whelk-access", run_writer, log);
    log->has_thread = !err;
    pthread_mutex_unlock(&log->stop_lock);
    if (!err)
        wk_access_log_in_use = log;
    return err;
}

wk_error *wk_access_log_reopen(wk_access_log *log)
{
    int fd;
    WK_TRY(open_file(log->config.path, &fd));
    fd = atomic_exchange(&log->next_fd, fd);
    if (fd >= 0)
        close(fd);
    sem_post(&log->wake);
    return NULL;
}

void wk_access_log_stop(wk_access_log *log)
{
    if (!log)
        return;
    pthread_mutex_lock(&log->stop_lock);
    if (log->has_thread) {
        log->give_up_ns = wk_now_ns() + LAST_WAIT_NS;
        sem_post(&log->wake);
        pthread_join(log->thread, NULL);
    }
    log->has_thread = false;
    pthread_mutex_unlock(&log->stop_lock);
}

void wk_access_log_free(wk_access_log *log)
{
    if (!log)
        return;
    wk_access_log_stop(log);
    if (wk_access_log_in_use == log)
        wk_access_log_in_use = NULL;
    for (unsigned i = 0; i < log->lane_count; i++) {
        wk_buf_fini(&log->lanes[i].lines);
        wk_buf_fini(&log->lanes[i].spare);
    }
    free(log->lanes);
    sem_destroy(&log->wake);
    take_reopened(log);
    if (log->fd >= 0)
        close(log->fd);
    free(log);
}
