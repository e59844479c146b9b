/* http2_outbox.c: see http2_outbox.h. A chunk is a lent piece, or else holds copied bytes in its
 * storage. */
#include "net/http2_outbox.h"

#include "base/pool.h"
#include "net/budget.h"

#define CHUNK_SIZE ((size_t)1024)

struct wk_http2_outbox_chunk {
    wk_http2_outbox_chunk *next;
    wk_str rest;
    size_t room; /* in storage, after rest */
    bool lent;
    void (*release)(void *object); /* in the last lent chunk of a loan */
    void *object;
    wk_write_mark written;
    char storage[];
};

#define STORAGE_SIZE (CHUNK_SIZE - sizeof(wk_http2_outbox_chunk))

static wk_pool chunks = WK_POOL_INIT(CHUNK_SIZE);

static wk_http2_outbox_chunk *add_chunk(wk_http2_outbox *outbox)
{
    wk_http2_outbox_chunk *chunk = wk_pool_get(&chunks);
    if (!chunk)
        return NULL;
    wk_budget_add_small(CHUNK_SIZE);
    *chunk = (wk_http2_outbox_chunk){.rest.ptr = chunk->storage, .room = STORAGE_SIZE};
    *(outbox->last ? &outbox->last->next : &outbox->first) = chunk;
    outbox->last = chunk;
    return chunk;
}

bool wk_http2_outbox_copy(wk_http2_outbox *outbox, wk_str bytes)
{
    while (bytes.len) {
        wk_http2_outbox_chunk *chunk = outbox->last;
        if (!chunk || !chunk->room)
            chunk = add_chunk(outbox);
        if (!chunk)
            return false;
        size_t size = WK_MIN(bytes.len, chunk->room);
        memcpy(chunk->storage + STORAGE_SIZE - chunk->room, bytes.ptr, size);
        chunk->rest.len += size;
        chunk->room -= size;
        outbox->size += size;
        bytes = (wk_str){bytes.ptr + size, bytes.len - size};
    }
    return true;
}

bool wk_http2_outbox_lend(wk_http2_outbox *outbox, const wk_str *pieces, size_t count,
                          void (*release)(void *object), void *object)
{
    wk_http2_outbox_chunk *last_lent = NULL;
    bool queued = true;
    for (size_t i = 0; i < count && queued; i++) {
        if (pieces[i].len < WK_HTTP2_OUTBOX_LEND_SIZE) {
            queued = wk_http2_outbox_copy(outbox, pieces[i]);
            continue;
        }
        wk_http2_outbox_chunk *chunk = add_chunk(outbox);
        queued = chunk != NULL;
        if (queued) {
            *chunk = (wk_http2_outbox_chunk){.rest = pieces[i], .lent = true};
            outbox->size += pieces[i].len;
            last_lent = chunk;
        }
    }
    if (last_lent) {
        last_lent->release = release;
        last_lent->object = object;
    } else {
        release(object);
    }
    return queued;
}

static void free_chunk(wk_write_mark *written)
{
    wk_http2_outbox_chunk *chunk = WK_CONTAINER_OF(written, wk_http2_outbox_chunk, written);
    if (chunk->release)
        chunk->release(chunk->object);
    wk_budget_add_small(-(ptrdiff_t)CHUNK_SIZE);
    wk_pool_put(&chunks, chunk);
}

static void retire_first(wk_http2_outbox *outbox, wk_conn *conn)
{
    wk_http2_outbox_chunk *chunk = outbox->first;
    outbox->first = chunk->next;
    if (!outbox->first)
        outbox->last = NULL;
    chunk->written.done = free_chunk;
    if (chunk->release && conn)
        wk_conn_after_write(conn, &chunk->written);
    else
        free_chunk(&chunk->written);
}

void wk_http2_outbox_move(wk_http2_outbox *outbox, size_t size, wk_conn *conn)
{
    outbox->size -= size;
    outbox->moved += size;
    while (size && outbox->first) {
        wk_http2_outbox_chunk *chunk = outbox->first;
        size_t part = WK_MIN(size, chunk->rest.len);
        if (chunk->lent)
            wk_conn_lend(conn, chunk->rest.ptr, part);
        else
            wk_conn_write(conn, chunk->rest.ptr, part);
        chunk->rest = (wk_str){chunk->rest.ptr + part, chunk->rest.len - part};
        size -= part;
        if (!chunk->rest.len)
            retire_first(outbox, conn);
    }
}

void wk_http2_outbox_clear(wk_http2_outbox *outbox, wk_conn *conn)
{
    while (outbox->first)
        retire_first(outbox, conn);
    outbox->size = 0;
}
