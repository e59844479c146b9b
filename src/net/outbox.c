/* outbox.c: see outbox.h. Pieces and their copied bytes are laid out in pages, in order, so a page
 * is freed with its last piece. No piece is empty. */
#include "net/outbox.h"

#include "net/body.h"

#include <string.h>

#define SMALLEST_PAGE ((size_t)2 << 10)

struct wk_outbox_piece {
    wk_outbox_piece *next;
    void *page;
    const char *bytes;
    size_t size;
};

/* Adds an empty piece with at least `room` free bytes behind it. */
static bool add_piece(wk_outbox *outbox, size_t room)
{
    wk_outbox_piece *piece;
    size_t gap = -(uintptr_t)outbox->free % _Alignof(wk_outbox_piece);
    size_t needed = sizeof *piece + room;
    void *page = outbox->last ? outbox->last->page : NULL;
    if (!page || outbox->room < gap + needed) {
        page = wk_body_new(WK_MAX(needed, SMALLEST_PAGE));
        if (!page)
            return false;
        wk_body_count(page, WK_MIN(wk_body_capacity(page), WK_MAX(needed, WK_BODY_LARGEST_BLOCK)));
        outbox->free = page;
        outbox->room = wk_body_capacity(page);
        gap = 0;
    }
    piece = (wk_outbox_piece *)(void *)(outbox->free + gap);
    outbox->free += gap + sizeof *piece;
    outbox->room -= gap + sizeof *piece;
    *piece = (wk_outbox_piece){.page = page, .bytes = outbox->free};
    *(outbox->last ? &outbox->last->next : &outbox->first) = piece;
    outbox->last = piece;
    return true;
}

bool wk_outbox_copy(wk_outbox *outbox, const void *bytes, size_t size)
{
    if (!size)
        return true;
    const wk_outbox_piece *last = outbox->last;
    bool extends = last && last->bytes + last->size == outbox->free && size <= outbox->room;
    if (!extends && !add_piece(outbox, size))
        return false;
    memcpy(outbox->free, bytes, size);
    outbox->free += size;
    outbox->room -= size;
    outbox->last->size += size;
    outbox->size += size;
    return true;
}

bool wk_outbox_borrow(wk_outbox *outbox, const void *bytes, size_t size)
{
    if (!size)
        return true;
    if (!add_piece(outbox, 0))
        return false;
    outbox->last->bytes = bytes;
    outbox->last->size = size;
    outbox->size += size;
    return true;
}

size_t wk_outbox_peek(const wk_outbox *outbox, struct iovec *pieces, size_t max, size_t *size)
{
    size_t count = 0;
    *size = 0;
    for (const wk_outbox_piece *piece = outbox->first; piece && count < max; piece = piece->next) {
        pieces[count++] = (struct iovec){(void *)piece->bytes, piece->size};
        *size += piece->size;
    }
    return count;
}

void wk_outbox_drop(wk_outbox *outbox, size_t size)
{
    outbox->size -= size;
    wk_outbox_piece *piece = outbox->first;
    while (piece && size >= piece->size) {
        wk_outbox_piece *next = piece->next;
        size -= piece->size;
        if (!next || next->page != piece->page)
            wk_body_free(piece->page);
        piece = next;
    }
    if (!piece) {
        *outbox = (wk_outbox){0};
        return;
    }
    piece->bytes += size;
    piece->size -= size;
    outbox->first = piece;
}
