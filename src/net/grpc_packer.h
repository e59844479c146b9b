/* grpc_packer.h: compresses the messages of one reply in their order, a slice in each turn of the
 * loop. Thread: the loop's. */
#pragma once

#include "net/coding_job.h"
#include "net/grpc_server.h"

/* Takes the message, as wk_grpc_send does. It may run inside wk_grpc_packer_add. */
typedef void wk_grpc_packed(void *owner, const wk_grpc_reply *message, size_t size,
                            bool is_compressed);

/* Its owner only reads it. */
typedef struct {
    wk_coding coding;
    int level;
    wk_grpc_packed *packed;
    void *owner;
    wk_list waiting; /* `job` works on the first */
    size_t backlog;  /* their bytes; already without the message when `packed` runs */
    wk_coding_job job;
} wk_grpc_packer;

void wk_grpc_packer_init(wk_grpc_packer *packer, wk_coding coding, int level,
                         wk_grpc_packed *packed, void *owner);

/* Takes the message, of `size` bytes, also when it returns false for lack of memory. One that does
 * not shrink comes out as it went in. */
WK_NODISCARD bool wk_grpc_packer_add(wk_grpc_packer *packer, const wk_grpc_reply *message,
                                     size_t size);

static inline bool wk_grpc_packer_is_idle(const wk_grpc_packer *packer)
{
    return !packer || wk_list_empty(&packer->waiting);
}

/* Drops what waits. Accepts NULL. */
void wk_grpc_packer_clear(wk_grpc_packer *packer);
