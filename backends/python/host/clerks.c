/* clerks.c: see clerks.h. A knock is one byte. Its answer has the line's socket and memory
 * attached, or else says why there is none. */
#include "python/host/clerks.h"

#include "base/list.h"
#include "base/thread.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct {
    wk_list link;
    wk_py_desk *desk;
    wk_py_line line;
    pthread_t thread;
    atomic_bool has_ended;
} clerk;

struct wk_py_clerks {
    wk_py_desk *desk;
    int door;
    pthread_t doorman;
    wk_list all; /* the doorman's */
};

static void *serve(void *argument)
{
    clerk *self = argument;
    wk_py_message question;
    while (wk_py_line_receive(&self->line, &question) &&
           wk_py_line_send(&self->line, wk_py_desk_answer(self->desk, &question, &self->line)))
        continue;
    wk_py_line_cut(&self->line);
    self->has_ended = true;
    return NULL;
}

static void dismiss(clerk *self)
{
    wk_py_line_cut(&self->line);
    pthread_join(self->thread, NULL);
    wk_py_line_fini(&self->line);
    wk_list_remove(&self->link);
    free(self);
}

static void dismiss_all(wk_py_clerks *clerks, bool only_ended)
{
    wk_list_each (link, &clerks->all) {
        clerk *at = WK_CONTAINER_OF(link, clerk, link);
        if (at->has_ended || !only_ended)
            dismiss(at);
    }
}

static wk_error *hand_over(int door, int socket, int memory)
{
    const int files[] = {socket, memory};
    union {
        struct cmsghdr head;
        char room[CMSG_SPACE(sizeof files)];
    } attached;
    memset(&attached, 0, sizeof attached);
    attached.head.cmsg_len = CMSG_LEN(sizeof files);
    attached.head.cmsg_level = SOL_SOCKET;
    attached.head.cmsg_type = SCM_RIGHTS;
    memcpy(attached.room + CMSG_LEN(0), files, sizeof files);
    struct msghdr message = {.msg_iov = &(struct iovec){(char[]){'\n'}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &attached,
                             .msg_controllen = sizeof attached};
    if (TEMP_FAILURE_RETRY(sendmsg(door, &message, MSG_NOSIGNAL)) == 1)
        return NULL;
    return wk_errorf(WK_UNAVAILABLE, "cannot give the Python worker a line: %s", strerror(errno));
}

static wk_error *hire(wk_py_clerks *clerks)
{
    clerk *self = wk_zalloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    self->desk = clerks->desk;
    int far_socket;
    wk_error *err = wk_py_line_init(&self->line, &far_socket);
    if (!err)
        err = wk_thread_start(&self->thread, "whelk-py-clerk", serve, self);
    if (err) {
        wk_py_line_fini(&self->line);
        free(self);
    } else {
        wk_list_append(&clerks->all, &self->link);
        err = hand_over(clerks->door, far_socket, self->line.memory);
    }
    if (far_socket >= 0)
        close(far_socket);
    return err;
}

static void *mind_door(void *argument)
{
    wk_py_clerks *clerks = argument;
    char knock;
    while (TEMP_FAILURE_RETRY(recv(clerks->door, &knock, 1, 0)) == 1) {
        dismiss_all(clerks, true);
        wk_error *err = hire(clerks);
        if (err)
            send(clerks->door, err->message, strlen(err->message), MSG_NOSIGNAL);
        wk_error_free(err);
    }
    dismiss_all(clerks, false);
    return NULL;
}

wk_error *wk_py_clerks_new(wk_py_desk *desk, int *far_door, wk_py_clerks **out)
{
    int ends[2];
    *out = NULL;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return wk_errorf(WK_UNAVAILABLE, "cannot open a socket for the Python worker: %s",
                         strerror(errno));
    wk_py_clerks *clerks = malloc(sizeof *clerks);
    wk_error *err = wk_error_no_memory();
    if (clerks) {
        *clerks = (wk_py_clerks){.desk = desk, .door = ends[0]};
        wk_list_init(&clerks->all);
        err = wk_thread_start(&clerks->doorman, "whelk-py-door", mind_door, clerks);
    }
    if (err) {
        close(ends[0]);
        close(ends[1]);
        free(clerks);
        return err;
    }
    *far_door = ends[1];
    *out = clerks;
    return NULL;
}

void wk_py_clerks_free(wk_py_clerks *clerks)
{
    if (!clerks)
        return;
    shutdown(clerks->door, SHUT_RDWR);
    pthread_join(clerks->doorman, NULL);
    close(clerks->door);
    free(clerks);
}
