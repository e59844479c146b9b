/* list.h: a circular, doubly linked list whose links live inside its members.
 * The head is a link too. A link that is in no list points at itself. */
#pragma once

#include "base/defs.h"

typedef struct wk_list {
    struct wk_list *next;
    struct wk_list *previous;
} wk_list;

static inline void wk_list_init(wk_list *link)
{
    link->next = link->previous = link;
}

/* For a member's link: whether it is in no list. */
static inline bool wk_list_empty(const wk_list *head)
{
    return head->next == head;
}

static inline void wk_list_append(wk_list *head, wk_list *link)
{
    *link = (wk_list){.next = head, .previous = head->previous};
    head->previous->next = link;
    head->previous = link;
}

static inline void wk_list_prepend(wk_list *head, wk_list *link)
{
    wk_list_append(head->next, link);
}

/* Harmless for a link that is in no list. */
static inline void wk_list_remove(wk_list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    wk_list_init(link);
}

/* Removes and returns the first link, or NULL. */
static inline wk_list *wk_list_pop(wk_list *head)
{
    wk_list *first = head->next;
    if (first == head)
        return NULL;
    head->next = first->next;
    head->next->previous = head;
    wk_list_init(first);
    return first;
}

/* Moves every member of from to the end of to. */
static inline void wk_list_splice(wk_list *to, wk_list *from)
{
    if (wk_list_empty(from))
        return;
    from->next->previous = to->previous;
    to->previous->next = from->next;
    from->previous->next = to;
    to->previous = from->previous;
    wk_list_init(from);
}

/* Declares `link` and visits each member with it. The body may remove that member. */
// NOLINTBEGIN(bugprone-macro-parentheses): `link` is a name being declared
#define wk_list_each(link, head)                                                                   \
    for (wk_list * (link) = (head)->next, *link##_next = (link)->next; (link) != (head);           \
         (link) = link##_next, link##_next = (link)->next)
// NOLINTEND(bugprone-macro-parentheses)
