/* heap.c: a pairing heap. Inserting takes constant time, removing amortised logarithmic time. */
#include "base/heap.h"

/* Both are roots, or NULL. */
static wk_heap_node *meld(wk_heap_node *a, wk_heap_node *b)
{
    if (!a || !b)
        return a ? a : b;
    wk_heap_node *parent = b->key < a->key ? b : a;
    wk_heap_node *child = parent == a ? b : a;
    child->before = parent;
    child->sibling = parent->child;
    if (parent->child)
        parent->child->before = child;
    parent->child = child;
    return parent;
}

/* Unhooks the first of a chain of siblings, as a root. */
static wk_heap_node *shift(wk_heap_node **chain)
{
    wk_heap_node *first = *chain;
    if (first) {
        *chain = first->sibling;
        first->sibling = first->before = NULL;
    }
    return first;
}

static wk_heap_node *meld_siblings(wk_heap_node *chain)
{
    wk_heap_node *pairs = NULL;
    while (chain) {
        wk_heap_node *first = shift(&chain);
        wk_heap_node *pair = meld(first, shift(&chain));
        pair->sibling = pairs;
        pairs = pair;
    }
    wk_heap_node *root = NULL;
    while (pairs)
        root = meld(root, shift(&pairs));
    return root;
}

void wk_heap_insert(wk_heap *heap, wk_heap_node *node, uint64_t key)
{
    *node = (wk_heap_node){.key = key};
    heap->min = meld(heap->min, node);
}

void wk_heap_remove(wk_heap *heap, wk_heap_node *node)
{
    if (heap->min == node) {
        heap->min = NULL;
    } else if (node->before) {
        *(node->before->child == node ? &node->before->child : &node->before->sibling) =
            node->sibling;
        if (node->sibling)
            node->sibling->before = node->before;
    } else {
        return;
    }
    heap->min = meld(heap->min, meld_siblings(node->child));
    *node = (wk_heap_node){.key = node->key};
}
