/* grpc_packer.c: see grpc_packer.h. */
#include "net/grpc_packer.h"

#include "net/body.h"
#include "net/budget.h"
#include "net/http2_outbox.h"

#include <string.h>

/* Below this, a compressed stream's own header eats the gain. */
#define MIN_COMPRESSED_SIZE ((size_t)64)

/* A message that waits. Copies of the pieces that it may not borrow follow its array. */
typedef struct {
    wk_list link;
    size_t size;
    size_t counted; /* against the budget */
    wk_grpc_reply given;
    wk_str pieces[];
} entry;

static void release(const wk_grpc_reply *message)
{
    if (message->release)
        message->release(message->object);
}

static bool is_borrowed(const wk_grpc_reply *message, size_t piece)
{
    return message->release && message->pieces[piece].len >= WK_HTTP2_OUTBOX_LEND_SIZE;
}

static entry *entry_new(const wk_grpc_reply *message, size_t size)
{
    size_t count = message->piece_count;
    size_t room = sizeof(entry) + count * sizeof(wk_str);
    for (size_t i = 0; i < count; i++)
        room += is_borrowed(message, i) ? 0 : message->pieces[i].len;
    entry *self = malloc(room);
    if (!self)
        return NULL;
    *self = (entry){.size = size, .given = *message};
    self->given.pieces = self->pieces;
    char *copies = (char *)&self->pieces[count];
    for (size_t i = 0; i < count; i++) {
        wk_str *piece = &self->pieces[i];
        *piece = message->pieces[i];
        if (piece->len && !is_borrowed(message, i)) {
            piece->ptr = memcpy(copies, piece->ptr, piece->len);
            copies += piece->len;
        }
    }
    wk_budget_recount(&self->counted, room);
    return self;
}

static void entry_free(void *object)
{
    entry *self = object;
    release(&self->given);
    wk_budget_recount(&self->counted, 0);
    free(self);
}

/* The job is ready with the first message, or was never started on it. */
static void hand_over_first(wk_grpc_packer *packer)
{
    entry *first = WK_CONTAINER_OF(wk_list_pop(&packer->waiting), entry, link);
    packer->backlog -= first->size;
    wk_coded coded = {0};
    if (packer->job.coder)
        wk_error_free(wk_coding_job_finish(&packer->job, &coded, NULL));
    if (coded.body && coded.data.len < first->size) {
        entry_free(first);
        packer->packed(packer->owner, &(wk_grpc_reply){&coded.data, 1, wk_body_free, coded.body},
                       coded.data.len, true);
        return;
    }
    wk_body_free(coded.body);
    wk_grpc_reply plain = {first->pieces, first->given.piece_count, entry_free, first};
    packer->packed(packer->owner, &plain, first->size, false);
}

static void on_ready(wk_coding_job *job);

/* Until a message needs more time than this turn has. */
static void work(wk_grpc_packer *packer)
{
    while (!wk_grpc_packer_is_idle(packer)) {
        entry *first = WK_CONTAINER_OF(packer->waiting.next, entry, link);
        wk_coder *coder = first->size < MIN_COMPRESSED_SIZE
                              ? NULL
                              : wk_compressor_new(packer->coding, packer->level, first->pieces,
                                                  first->given.piece_count);
        if (coder && !wk_coding_job_start(&packer->job, coder, on_ready))
            return;
        hand_over_first(packer);
    }
}

static void on_ready(wk_coding_job *job)
{
    wk_grpc_packer *packer = WK_CONTAINER_OF(job, wk_grpc_packer, job);
    hand_over_first(packer);
    work(packer);
}

void wk_grpc_packer_init(wk_grpc_packer *packer, wk_coding coding, int level,
                         wk_grpc_packed *packed, void *owner)
{
    *packer = (wk_grpc_packer){.coding = coding, .level = level, .packed = packed, .owner = owner};
    wk_list_init(&packer->waiting);
}

bool wk_grpc_packer_add(wk_grpc_packer *packer, const wk_grpc_reply *message, size_t size)
{
    entry *added = entry_new(message, size);
    if (!added) {
        release(message);
        return false;
    }
    bool was_idle = wk_grpc_packer_is_idle(packer);
    wk_list_append(&packer->waiting, &added->link);
    packer->backlog += size;
    if (was_idle)
        work(packer);
    return true;
}

void wk_grpc_packer_clear(wk_grpc_packer *packer)
{
    if (!packer)
        return;
    wk_coding_job_cancel(&packer->job);
    packer->backlog = 0;
    for (wk_list *link; (link = wk_list_pop(&packer->waiting));)
        entry_free(WK_CONTAINER_OF(link, entry, link));
}
