/* heap.h: finds the smallest of many keys, such as the next deadline. Not thread-safe.
 * Nodes live inside their owners, so nothing here can fail. A zeroed heap or node is ready. */
#pragma once

#include "base/defs.h"

typedef struct wk_heap_node {
    uint64_t key;
    struct wk_heap_node *child;
    struct wk_heap_node *sibling;
    struct wk_heap_node *before; /* the previous sibling, or else the parent */
} wk_heap_node;

typedef struct {
    wk_heap_node *min; /* NULL when empty */
} wk_heap;

static inline bool wk_heap_has(const wk_heap *heap, const wk_heap_node *node)
{
    return node->before || heap->min == node;
}

/* node must be in no heap. */
void wk_heap_insert(wk_heap *heap, wk_heap_node *node, uint64_t key);

/* Harmless for a node that is in no heap. */
void wk_heap_remove(wk_heap *heap, wk_heap_node *node);
