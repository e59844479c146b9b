/* waiting_room.c: see waiting_room.h. A refusal needs no memory of ours. */
#include "net/waiting_room.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#define REFUSALS_AT_ONCE 1024
#define DROPPED_READS 16

#define HTTP1_BODY "{\"error\":\"the server has no room for another connection; try again later\"}"
#define HTTP1_REFUSAL                                                                              \
    "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nContent-Length: "       \
    "74\r\nConnection: close\r\n\r\n" HTTP1_BODY
_Static_assert(sizeof HTTP1_BODY - 1 == 74, "Content-Length is the body's");

static void take_spare(wk_waiting_room *room)
{
    room->spare_fd = eventfd(0, EFD_CLOEXEC);
}

void wk_waiting_room_init(wk_waiting_room *room, bool is_plain_http1)
{
    *room = (wk_waiting_room){.is_plain_http1 = is_plain_http1};
    take_spare(room);
}

void wk_waiting_room_fini(wk_waiting_room *room)
{
    if (room->spare_fd >= 0)
        close(room->spare_fd);
    room->spare_fd = -1;
}

static void refuse(int fd, bool is_plain_http1)
{
    /* Closing with unread input would reset the connection, and the peer might miss the reply. */
    char dropped[16 << 10];
    for (int i = 0; i < DROPPED_READS && recv(fd, dropped, sizeof dropped, 0) > 0; i++)
        continue;
    if (is_plain_http1)
        send(fd, HTTP1_REFUSAL, sizeof HTTP1_REFUSAL - 1, MSG_NOSIGNAL);
    close(fd);
}

static bool has_waiting(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0;
}

void wk_waiting_room_attend(wk_waiting_room *room, int fd, uint64_t now_ns, size_t patience_ms)
{
    if (room->since_ns && now_ns - room->since_ns >= patience_ms * WK_MS) {
        wk_waiting_room_fini(room);
        for (int i = 0; i < REFUSALS_AT_ONCE; i++) {
            int accepted = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
            if (accepted < 0)
                break;
            refuse(accepted, room->is_plain_http1);
        }
        take_spare(room);
    }
    if (!has_waiting(fd))
        room->since_ns = 0;
    else if (!room->since_ns)
        room->since_ns = now_ns;
}
