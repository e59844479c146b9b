/* child.c: the child holds the reading end of a pipe, the lifeline, that is set to raise SIGKILL in
 * its group when the other end closes. That needs no thread of the child's, so it also ends one
 * that is stuck. The parent-death signal would not do: it follows the spawning thread. */
#include "python/host/child.h"

#include "base/clock.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define FIRST_FILE 3
#define PAST_ALL_FILES (FIRST_FILE + WK_PY_CHILD_MAX_FILES + 1)
#define ORPHANS_GRACE_NS WK_SECOND
#define ORPHANS_LOOK_US 5000

struct wk_py_child {
    pid_t id;
    int lifeline;
    pthread_t watcher;
    void (*on_end)(void *argument);
    void *argument;

    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool has_ended; /* lock; until then the id is not reused. The rest is then constant. */
    bool succeeded;
    char fate[96];
};

static void describe_end(wk_py_child *child, const siginfo_t *end)
{
    child->succeeded = end->si_code == CLD_EXITED && end->si_status == 0;
    if (end->si_code == CLD_EXITED)
        snprintf(child->fate, sizeof child->fate, "exited with status %d", end->si_status);
    else if (end->si_code == CLD_KILLED || end->si_code == CLD_DUMPED)
        snprintf(child->fate, sizeof child->fate, "was ended by signal %d (%s)%s", end->si_status,
                 strsignal(end->si_status),
                 end->si_status == SIGKILL ? ", perhaps for lack of memory" : "");
    else /* a program that embeds the server may reap all children itself */
        snprintf(child->fate, sizeof child->fate, "ended");
}

/* Orphans become the server's own children where it is process 1, as in a container. */
static bool has_members(pid_t group)
{
    while (waitpid(-group, NULL, WNOHANG) > 0)
        continue;
    return kill(-group, 0) == 0;
}

static bool await_empty(pid_t group)
{
    uint64_t deadline_ns = wk_now_ns() + ORPHANS_GRACE_NS;
    while (has_members(group)) {
        if (wk_now_ns() >= deadline_ns)
            return false;
        usleep(ORPHANS_LOOK_US);
    }
    return true;
}

/* Ends what the child has left running. SIGTERM comes first, since it spares the process by which
 * Python's multiprocessing removes the others' files from /dev/shm. A group's id is not reused
 * while it has members. */
static void end_orphans(pid_t group)
{
    if (kill(-group, SIGTERM) == 0 && !await_empty(group) && kill(-group, SIGKILL) == 0)
        await_empty(group);
}

static void *watch(void *argument)
{
    wk_py_child *child = argument;
    siginfo_t end = {0};
    bool is_zombie =
        TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)child->id, &end, WEXITED | WNOWAIT)) == 0;
    pthread_mutex_lock(&child->lock);
    if (is_zombie)
        waitpid(child->id, NULL, WNOHANG);
    describe_end(child, &end);
    child->has_ended = true;
    pthread_cond_broadcast(&child->ended);
    pthread_mutex_unlock(&child->lock);
    if (child->on_end)
        child->on_end(child->argument);
    end_orphans(child->id);
    return NULL;
}

/* The copies lie past every target, so that placing one overwrites no other. Returns an errno. */
static int place_files(posix_spawn_file_actions_t *actions, const wk_py_command *command,
                       int lifeline, int *copies)
{
    int failure = 0;
    for (size_t i = 0; i <= command->file_count && !failure; i++) {
        int file = i < command->file_count ? command->files[i] : lifeline;
        copies[i] = fcntl(file, F_DUPFD_CLOEXEC, PAST_ALL_FILES);
        failure = copies[i] < 0
                      ? errno
                      : posix_spawn_file_actions_adddup2(actions, copies[i], FIRST_FILE + (int)i);
    }
    return failure ? failure
                   : posix_spawn_file_actions_addopen(actions, 0, "/dev/null", O_RDONLY, 0);
}

/* Returns an errno. */
static int spawn(const wk_py_command *command, int lifeline, pid_t *id)
{
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t actions;
    sigset_t signals;
    int copies[WK_PY_CHILD_MAX_FILES + 1] = {0};
    posix_spawnattr_init(&attributes);
    posix_spawn_file_actions_init(&actions);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    int failure = place_files(&actions, command, lifeline, copies);
    if (!failure)
        failure = posix_spawn(id, command->arguments[0], &actions, &attributes, command->arguments,
                              command->variables);
    for (size_t i = 0; i < WK_COUNT_OF(copies); i++)
        if (copies[i] > 0)
            close(copies[i]);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static wk_error *launch(wk_py_child *child, const wk_py_command *command)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return wk_errorf(WK_UNAVAILABLE, "cannot open a pipe: %s", strerror(errno));
    child->lifeline = ends[1];
    int failure = spawn(command, ends[0], &child->id);
    /* Where the kernel refuses these, a worker still ends when it finds its line closed. */
    if (!failure && fcntl(ends[0], F_SETOWN, -child->id) == 0 &&
        fcntl(ends[0], F_SETSIG, SIGKILL) == 0)
        fcntl(ends[0], F_SETFL, O_ASYNC);
    close(ends[0]);
    if (failure)
        return wk_errorf(WK_UNAVAILABLE, "cannot run '%s': %s", command->arguments[0],
                         strerror(failure));
    wk_error *err = wk_thread_start(&child->watcher, "whelk-py-watch", watch, child);
    if (err) {
        kill(-child->id, SIGKILL);
        waitpid(child->id, NULL, 0);
    }
    return err;
}

static void destroy(wk_py_child *child)
{
    if (child->lifeline >= 0)
        close(child->lifeline);
    pthread_cond_destroy(&child->ended);
    pthread_mutex_destroy(&child->lock);
    free(child);
}

wk_error *wk_py_child_start(const wk_py_command *command, wk_py_child **out)
{
    wk_py_child *child = malloc(sizeof *child);
    *out = NULL;
    if (!child)
        return wk_error_no_memory();
    *child = (wk_py_child){.lifeline = -1,
                           .on_end = command->on_end,
                           .argument = command->argument,
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    wk_cond_init(&child->ended);
    wk_error *err = launch(child, command);
    if (err)
        destroy(child);
    else
        *out = child;
    return err;
}

void wk_py_child_free(wk_py_child *child)
{
    if (!child)
        return;
    wk_py_child_kill(child);
    pthread_join(child->watcher, NULL);
    destroy(child);
}

pid_t wk_py_child_id(const wk_py_child *child)
{
    return child->id;
}

void wk_py_child_kill(wk_py_child *child)
{
    pthread_mutex_lock(&child->lock);
    if (!child->has_ended) /* it may have left its group; the watcher sees to the rest */
        kill(child->id, SIGKILL);
    pthread_mutex_unlock(&child->lock);
}

const char *wk_py_child_await(wk_py_child *child, uint64_t deadline_ns)
{
    pthread_mutex_lock(&child->lock);
    while (!child->has_ended && deadline_ns &&
           wk_cond_wait_until(&child->ended, &child->lock, deadline_ns))
        continue;
    bool has_ended = child->has_ended;
    pthread_mutex_unlock(&child->lock);
    return has_ended ? child->fate : NULL;
}

bool wk_py_child_succeeded(const wk_py_child *child)
{
    return child->succeeded;
}
