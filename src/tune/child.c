/* child.c: see child.h. */
#include "tune/child.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define TICK_MS 100U
#define UNLOADING_NS (3 * WK_SECOND)
#define LOG_TAIL 8192

/* A config with too many instances should be what the kernel ends, and not a server nearby. */
static void volunteer_for_oom(void)
{
    FILE *file = fopen("/proc/self/oom_score_adj", "we");
    if (!file)
        return;
    fputs("1000", file);
    (void)fclose(file);
}

/* It has a session of its own, so that Ctrl-C reaches the tuner alone. */
static _Noreturn void be_worker(const wk_child *child, int socket, pid_t parent)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    volunteer_for_oom();
    close(child->socket);
    close(child->setting->signals);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (!child->setting->shows_log) {
        dup2(child->log, STDERR_FILENO);
        setenv("TRITON_SERVER_ESCAPE_LOG_MESSAGES", "0", 1); /* what is quoted is escaped then */
    }
    dup2(STDERR_FILENO, STDOUT_FILENO);
    wk_worker_serve(socket, child->setting->options, child->setting->model);
    fflush(NULL);
    _exit(EXIT_SUCCESS);
}

wk_error *wk_child_start(wk_child *child, const wk_child_setting *setting)
{
    int ends[2] = {-1, -1};
    pid_t parent = getpid();
    *child = (wk_child){.setting = setting, .pid = -1, .log = memfd_create("log", MFD_CLOEXEC)};
    if (child->log >= 0 && fcntl(child->log, F_SETFL, O_APPEND) == 0 &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        child->socket = ends[0];
        fflush(NULL);
        child->pid = fork();
    }
    if (child->pid == 0)
        be_worker(child, ends[1], parent);
    int cause = errno;
    if (ends[1] >= 0)
        close(ends[1]);
    if (child->pid > 0)
        return NULL;
    if (ends[0] >= 0)
        close(ends[0]);
    if (child->log >= 0)
        close(child->log);
    *child = (wk_child){0};
    return wk_errorf(WK_INTERNAL, "cannot start a process for the model: %s", strerror(cause));
}

wk_error *wk_child_quote_log(const wk_child *child, wk_error *err, const char *opening)
{
    char tail[LOG_TAIL];
    off_t size = lseek(child->log, 0, SEEK_END);
    ssize_t count = pread(child->log, tail, sizeof tail, WK_MAX(size - LOG_TAIL, 0));
    wk_str quoted = {0};
    for (wk_str rest = {tail, (size_t)WK_MAX(count, 0)}; rest.len;) {
        wk_str line = wk_str_trim(wk_str_cut(&rest, '\n'));
        const char *found = opening ? memmem(line.ptr, line.len, opening, strlen(opening)) : NULL;
        size_t passed = found ? (size_t)(found - line.ptr) + strlen(opening) : 0;
        if (found || (!opening && line.len))
            quoted = (wk_str){line.ptr + passed, line.len - passed};
    }
    if (!quoted.len)
        return err;
    return wk_error_append(err, "%s%.*s", opening ? ": " : "; its last words: ",
                           (int)WK_MIN(quoted.len, (size_t)400), quoted.ptr);
}

/* Leaves it for wk_child_end to reap, so that its id stays ours. */
static wk_error *explain_death(const wk_child *child)
{
    siginfo_t how = {0};
    kill(child->pid, SIGKILL); /* in case it only closed the socket */
    (void)TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)child->pid, &how, WEXITED | WNOWAIT));
    wk_error *err =
        how.si_code == CLD_EXITED
            ? wk_errorf(WK_INTERNAL, "its process exited with status %d", how.si_status)
            : wk_errorf(WK_INTERNAL, "its process crashed (%s%s)", strsignal(how.si_status),
                        how.si_status == SIGKILL ? ", as for lack of memory" : "");
    return wk_child_quote_log(child, err, NULL);
}

static wk_error *await(const wk_child *child, short events, uint64_t deadline_ns)
{
    const wk_child_setting *setting = child->setting;
    for (;;) {
        uint64_t now_ns = wk_now_ns();
        if (now_ns >= deadline_ns)
            return wk_errorf(WK_TUNE_OVERDUE, "its time ran out");
        struct pollfd fds[] = {{setting->signals, POLLIN, 0}, {child->socket, events, 0}};
        poll(fds, WK_COUNT_OF(fds), (int)WK_MIN((deadline_ns - now_ns) / WK_MS + 1, TICK_MS));
        if (fds[0].revents)
            return wk_errorf(WK_TUNE_INTERRUPTED, "interrupted");
        setting->tick(setting->context);
        if (fds[1].revents)
            return NULL;
    }
}

/* Sends the bytes for POLLOUT, and receives them for POLLIN. */
static wk_error *transfer(const wk_child *child, short way, void *bytes, size_t size,
                          uint64_t deadline_ns)
{
    for (char *at = bytes; size;) {
        WK_TRY(await(child, way, deadline_ns));
        ssize_t count = way == POLLIN ? recv(child->socket, at, size, MSG_DONTWAIT)
                                      : send(child->socket, at, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            continue;
        if (count <= 0)
            return explain_death(child);
        at += count;
        size -= (size_t)count;
    }
    return NULL;
}

wk_error *wk_child_ask(wk_child *child, wk_order order, wk_str bytes, uint64_t deadline_ns,
                       wk_buf *out)
{
    wk_order_reply reply = {0};
    order.size = bytes.len;
    child->is_busy = true;
    WK_TRY(transfer(child, POLLOUT, &order, sizeof order, deadline_ns));
    WK_TRY(transfer(child, POLLOUT, (char *)bytes.ptr, bytes.len, deadline_ns));
    WK_TRY(transfer(child, POLLIN, &reply, sizeof reply, deadline_ns));
    out->len = 0;
    if (!wk_buf_reserve(out, reply.size))
        return wk_error_no_memory();
    WK_TRY(transfer(child, POLLIN, out->ptr, reply.size, deadline_ns));
    out->len = reply.size;
    child->is_busy = false;
    return reply.failed ? wk_errorf(WK_INVALID_ARG, "%s", wk_buf_text(out)) : NULL;
}

void wk_child_end(wk_child *child, uint64_t deadline_ns)
{
    if (!child->pid)
        return;
    shutdown(child->socket, SHUT_WR); /* a later child has a copy, so closing would not do */
    uint64_t patience_ns = wk_now_ns() + UNLOADING_NS;
    if (!child->is_busy)
        wk_error_free(await(child, POLLIN, WK_MIN(deadline_ns, patience_ns)));
    kill(child->pid, SIGKILL);
    kill(-child->pid, SIGKILL); /* and what the model has started */
    (void)TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
    close(child->socket);
    close(child->log);
    *child = (wk_child){0};
}
