/* The sockets between ranks. Their names, made from the id, are abstract: a killed rank leaves no
 * file behind. */
#include "comm.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { ABORT_CHECK_MILLISECONDS = 5 };

typedef struct greeting {
    int rank;
    int device;
} greeting;

static int open_socket(nccl_comm comm, int rank, struct sockaddr_un *out_address)
{
    *out_address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(out_address->sun_path + 1, sizeof out_address->sun_path - 1,
             "devplug-rccl-%.60s-%d-of-%d", comm->id.bytes, rank, comm->ranks);
    const int made = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made < 0)
        stand_in_forbid("the host has no socket for the stand-in: %m");
    return made;
}

void rccl_listen(nccl_comm comm)
{
    for (int rank = 0; rank < comm->ranks; rank++)
        comm->to[rank] = comm->from[rank] = -1;
    struct sockaddr_un address;
    comm->listener = open_socket(comm, comm->rank, &address);
    if (bind(comm->listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(comm->listener, MOST_RANKS) != 0)
        stand_in_forbid("rank %d of this id cannot be taken: %m", comm->rank);
}

/* -1 if that rank is not there. */
static int greet(nccl_comm comm, int rank)
{
    const greeting own = {comm->rank, comm->device};
    struct sockaddr_un address;
    const int link = open_socket(comm, rank, &address);
    if (connect(link, (struct sockaddr *)&address, sizeof address) == 0 &&
        send(link, &own, sizeof own, MSG_NOSIGNAL) == sizeof own)
        return link;
    close(link);
    return -1;
}

static void welcome(nccl_comm comm)
{
    for (int link; (link = accept4(comm->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        greeting other;
        if (recv(link, &other, sizeof other, MSG_WAITALL) != sizeof other) {
            close(link);
            continue;
        }
        comm->from[other.rank] = link;
        comm->devices[other.rank] = other.device;
    }
}

static void close_link(int *link)
{
    if (*link >= 0)
        close(*link);
    *link = -1;
}

bool rccl_connect(nccl_comm comm)
{
    bool complete = true;
    welcome(comm);
    for (int rank = 0; rank < comm->ranks; rank++) {
        if (comm->to[rank] < 0)
            comm->to[rank] = greet(comm, rank);
        complete = complete && comm->to[rank] >= 0 && comm->from[rank] >= 0;
    }
    if (complete)
        close_link(&comm->listener);
    return complete;
}

void rccl_disconnect(nccl_comm comm)
{
    close_link(&comm->listener);
    for (int rank = 0; rank < comm->ranks; rank++) {
        close_link(&comm->to[rank]);
        close_link(&comm->from[rank]);
    }
}

/* Moves what can be moved now, and says what to wait for. With STAND_IN_SILENT a dead rank looks
 * like a stalled one, as it does between the GPUs of one machine. */
static struct pollfd move(nccl_comm comm, int rank, rccl_piece *piece, bool sends)
{
    const int link = sends ? comm->to[rank] : comm->from[rank];
    if (piece->bytes == 0)
        return (struct pollfd){.fd = -1};
    const ssize_t moved = sends ? send(link, piece->start, piece->bytes, MSG_NOSIGNAL)
                                : recv(link, piece->start, piece->bytes, MSG_DONTWAIT);
    if (moved > 0) {
        piece->start += moved;
        piece->bytes -= (size_t)moved;
    } else if (moved == 0 || errno != EAGAIN) {
        if (comm->failure == NCCL_SUCCESS && !stand_in_number("SILENT", 0))
            comm->failure = rccl_warn(NCCL_REMOTE_ERROR, "rank %d has closed its socket", rank);
        return (struct pollfd){.fd = -1};
    }
    return (struct pollfd){.fd = piece->bytes ? link : -1, .events = sends ? POLLOUT : POLLIN};
}

bool rccl_exchange(nccl_comm comm, rccl_piece *sent, rccl_piece *received)
{
    while (!comm->aborted) {
        struct pollfd awaited[2 * MOST_RANKS];
        nfds_t count = 0;
        size_t left = 0;
        for (int rank = 0; rank < comm->ranks; rank++) {
            awaited[count++] = move(comm, rank, &sent[rank], true);
            awaited[count++] = move(comm, rank, &received[rank], false);
            left += sent[rank].bytes + received[rank].bytes;
        }
        if (left == 0)
            return true;
        if (poll(awaited, count, ABORT_CHECK_MILLISECONDS) < 0 && errno != EINTR)
            stand_in_forbid("the stand-in cannot wait for its sockets: %m");
    }
    return false;
}
