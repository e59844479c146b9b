/* log.c: an entry is built in memory and written with one call, so entries never interleave. */
#include "telemetry/log.h"

#include "base/clock.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define LOST "a log entry was lost: out of memory"

typedef enum {
    FORMAT_DEFAULT,
    FORMAT_ISO8601,
    FORMAT_JSON,
} entry_format;

/* Settings are independent of each other, so their ordering does not matter. */
static atomic_bool enabled[] = {[TRITONSERVER_LOG_INFO] = true,
                                [TRITONSERVER_LOG_WARN] = true,
                                [TRITONSERVER_LOG_ERROR] = true};
static atomic_int verbosity;
static _Atomic entry_format chosen_format;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int output = STDERR_FILENO; /* lock */

typedef struct {
    TRITONSERVER_LogCallbackFn_t receive;
    void *user;
} receiver;

/* Apart from `lock`, so that a slow disk does not hold up whoever asks for the settings. */
static pthread_mutex_t settings_lock = PTHREAD_MUTEX_INITIALIZER;
static char output_path[PATH_MAX]; /* settings_lock */
static receiver callback;          /* settings_lock */

void wk_log_enable(TRITONSERVER_LogLevel level, bool on)
{
    if (level == TRITONSERVER_LOG_VERBOSE)
        verbosity = on;
    else
        enabled[level] = on;
}

void wk_log_set_verbosity(int level)
{
    verbosity = WK_MAX(level, 0);
}

bool wk_log_is_enabled(TRITONSERVER_LogLevel level)
{
    if (level == TRITONSERVER_LOG_VERBOSE)
        return verbosity > 0;
    return (size_t)level < WK_COUNT_OF(enabled) && enabled[level];
}

void wk_log_set_format(TRITONSERVER_LogFormat format)
{
    chosen_format = format == TRITONSERVER_LOG_ISO8601 ? FORMAT_ISO8601 : FORMAT_DEFAULT;
}

void wk_log_use_json(void)
{
    chosen_format = FORMAT_JSON;
}

wk_error *wk_log_set_file(const char *path)
{
    int fd = *path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : STDERR_FILENO;
    if (fd < 0)
        return wk_errorf(WK_INTERNAL, "Failed to open log file '%s': %s", path, strerror(errno));
    pthread_mutex_lock(&lock);
    if (output != STDERR_FILENO)
        close(output);
    output = fd;
    pthread_mutex_lock(&settings_lock);
    snprintf(output_path, sizeof output_path, "%s", path); /* it fits, or open had failed */
    pthread_mutex_unlock(&settings_lock);
    pthread_mutex_unlock(&lock);
    return NULL;
}

void wk_log_set_callback(TRITONSERVER_LogCallbackFn_t receive, void *user)
{
    pthread_mutex_lock(&settings_lock);
    callback = (receiver){receive, user};
    pthread_mutex_unlock(&settings_lock);
}

static const char *json_bool(bool value)
{
    return value ? "true" : "false";
}

void wk_log_describe(wk_buf *out)
{
    static const char *const formats[] = {
        [FORMAT_DEFAULT] = "default", [FORMAT_ISO8601] = "ISO8601", [FORMAT_JSON] = "json"};
    wk_buf_add_text(out, "{\"log_file\":");
    pthread_mutex_lock(&settings_lock);
    wk_buf_add_json_string(out, wk_str_of(output_path));
    pthread_mutex_unlock(&settings_lock);
    wk_buf_addf(out,
                ",\"log_info\":%s,\"log_warning\":%s,\"log_error\":%s,\"log_verbose_level\":%d,"
                "\"log_format\":\"%s\"}",
                json_bool(enabled[TRITONSERVER_LOG_INFO]),
                json_bool(enabled[TRITONSERVER_LOG_WARN]),
                json_bool(enabled[TRITONSERVER_LOG_ERROR]), (int)verbosity, formats[chosen_format]);
}

/* Whether a callback took the entry. What the callback itself logs goes to the file instead. */
static bool hand_over(TRITONSERVER_LogLevel level, const char *file, int line, const char *message)
{
    static _Thread_local bool in_callback;
    pthread_mutex_lock(&settings_lock);
    receiver to = callback;
    pthread_mutex_unlock(&settings_lock);
    if (!to.receive || in_callback)
        return false;
    in_callback = true;
    to.receive(level, wk_path_name(file), line, wk_unix_ns() / WK_US, message, to.user);
    in_callback = false;
    return true;
}

static void add_printable(wk_buf *entry, wk_str text)
{
    for (size_t i = 0; i < text.len; i++) {
        unsigned char c = (unsigned char)text.ptr[i];
        bool is_control = (c < ' ' && c != '\t') || c == 0x7f;
        wk_buf_add(entry, is_control ? "?" : text.ptr + i, 1);
    }
}

/* What an entry says beside its message. */
typedef struct {
    TRITONSERVER_LogLevel level;
    const char *file;
    int line;
    struct tm utc;
    unsigned microseconds;
} origin;

static void add_preamble(wk_buf *entry, const origin *from, entry_format format)
{
    static const char letters[] = {[TRITONSERVER_LOG_INFO] = 'I',
                                   [TRITONSERVER_LOG_WARN] = 'W',
                                   [TRITONSERVER_LOG_ERROR] = 'E',
                                   [TRITONSERVER_LOG_VERBOSE] = 'I'};
    char time[32];
    if (format == FORMAT_ISO8601) {
        strftime(time, sizeof time, "%Y-%m-%dT%H:%M:%SZ", &from->utc);
        wk_buf_addf(entry, "%s %c", time, letters[from->level]);
    } else {
        strftime(time, sizeof time, "%m%d %H:%M:%S", &from->utc);
        wk_buf_addf(entry, "%c%s.%06u", letters[from->level], time, from->microseconds);
    }
    wk_buf_addf(entry, " %d ", (int)getpid());
    add_printable(entry, wk_str_of(from->file));
    wk_buf_addf(entry, ":%d] ", from->line);
}

static void add_message(wk_buf *entry, wk_str text, bool has_details)
{
    wk_str details = has_details ? text : WK_STR("");
    wk_str message = has_details ? wk_str_cut(&details, '\n') : text;
    const char *escape = getenv("TRITON_SERVER_ESCAPE_LOG_MESSAGES");
    if (escape && strcmp(escape, "0") == 0)
        wk_buf_add_str(entry, message);
    else
        wk_buf_add_json_string(entry, message);
    wk_buf_add_char(entry, '\n');
    while (details.len) {
        wk_buf_add_text(entry, "  ");
        add_printable(entry, wk_str_cut(&details, '\n'));
        wk_buf_add_char(entry, '\n');
    }
}

static void add_json(wk_buf *entry, const origin *from, wk_str message)
{
    static const char *const levels[] = {[TRITONSERVER_LOG_INFO] = "info",
                                         [TRITONSERVER_LOG_WARN] = "warning",
                                         [TRITONSERVER_LOG_ERROR] = "error",
                                         [TRITONSERVER_LOG_VERBOSE] = "debug"};
    char time[32], source[NAME_MAX + sizeof ":-2147483648"];
    strftime(time, sizeof time, "%Y-%m-%dT%H:%M:%S", &from->utc);
    snprintf(source, sizeof source, "%.*s:%d", NAME_MAX, from->file, from->line);
    wk_buf_addf(entry, "{\"time\":\"%s.%06uZ\",\"level\":\"%s\",\"source\":", time,
                from->microseconds, levels[from->level]);
    wk_buf_add_json_string(entry, wk_str_of(source));
    wk_buf_add_text(entry, ",\"message\":");
    wk_buf_add_json_string(entry, message);
    wk_buf_add_text(entry, "}\n");
}

/* The thread may be that of a program which leaves SIGPIPE at its default, and a log whose reader
 * has gone must not end it. A SIGPIPE that was already waiting is the program's own. */
static ssize_t write_without_signal(wk_str text)
{
    sigset_t broken_pipe, original, pending;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &original);
    sigpending(&pending);
    ssize_t count = write(output, text.ptr, text.len);
    int cause = errno;
    if (count != (ssize_t)text.len && !sigismember(&pending, SIGPIPE))
        TEMP_FAILURE_RETRY(sigtimedwait(&broken_pipe, NULL, &(struct timespec){0}));
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    errno = cause;
    return count;
}

static void write_all(wk_str text)
{
    pthread_mutex_lock(&lock);
    while (text.len) {
        ssize_t count = write_without_signal(text);
        if (count < 0 && errno != EINTR)
            break;
        if (count > 0)
            text = (wk_str){text.ptr + count, text.len - (size_t)count};
    }
    pthread_mutex_unlock(&lock);
}

static void write_entry(TRITONSERVER_LogLevel level, const char *file, int line, const char *text,
                        bool has_details)
{
    uint64_t now_ns = wk_unix_ns();
    origin from = {.level = level,
                   .file = wk_path_name(file),
                   .line = line,
                   .microseconds = (unsigned)(now_ns % WK_SECOND / WK_US)};
    gmtime_r(&(time_t){(time_t)(now_ns / WK_SECOND)}, &from.utc);

    wk_buf entry = {0};
    wk_str lost = WK_STR(LOST "\n");
    entry_format format = chosen_format;
    if (format == FORMAT_JSON) {
        lost = WK_STR("{\"level\":\"error\",\"message\":\"" LOST "\"}\n");
        add_json(&entry, &from, wk_str_of(text));
    } else {
        add_preamble(&entry, &from, format);
        add_message(&entry, wk_str_of(text), has_details);
    }
    write_all(entry.failed ? lost : wk_buf_str(&entry));
    wk_buf_fini(&entry);
}

void wk_log_write(TRITONSERVER_LogLevel level, const char *file, int line, const char *message)
{
    if (wk_log_is_enabled(level) && !hand_over(level, file, line, message))
        write_entry(level, file, line, message, false);
}

void wk_log_format(TRITONSERVER_LogLevel level, const char *file, int line, const char *format, ...)
{
    if (!wk_log_is_enabled(level))
        return;
    wk_buf text = {0};
    va_list args;
    va_start(args, format);
    wk_buf_vaddf(&text, format, args);
    va_end(args);
    const char *whole = wk_buf_text(&text);
    if (text.failed)
        whole = format;
    if (!hand_over(level, file, line, whole))
        write_entry(level, file, line, whole, true);
    wk_buf_fini(&text);
}

void wk_log_failure(wk_error *err, const char *file, int line, const char *context)
{
    if (err)
        wk_log_format(TRITONSERVER_LOG_ERROR, file, line, "%s: %s", context, err->message);
    wk_error_free(err);
}
