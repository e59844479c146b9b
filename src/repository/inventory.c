/* inventory.c: see inventory.h. */
#include "repository/inventory.h"

wk_error *wk_inventory_add(const wk_object *object, void *inventory)
{
    wk_inventory *self = inventory;
    wk_object copy = *object;
    copy.key = wk_arena_text(&self->arena, wk_str_of(object->key));
    copy.tag = wk_arena_text(&self->arena, wk_str_of(object->tag));
    wk_object *items =
        wk_arena_make_room(&self->arena, self->items, sizeof copy, self->count, &self->capacity);
    if (!copy.key || !copy.tag || !items)
        return wk_error_no_memory();
    self->items = items;
    items[self->count++] = copy;
    return NULL;
}

static int by_key(const void *a, const void *b)
{
    return strcmp(((const wk_object *)a)->key, ((const wk_object *)b)->key);
}

wk_objects wk_inventory_sort(wk_inventory *inventory)
{
    if (inventory->count)
        qsort(inventory->items, inventory->count, sizeof *inventory->items, by_key);
    return (wk_objects){inventory->items, inventory->count};
}

const wk_object *wk_objects_find(wk_objects objects, const char *key)
{
    return objects.count ? bsearch(&(wk_object){.key = key}, objects.items, objects.count,
                                   sizeof *objects.items, by_key)
                         : NULL;
}

wk_str wk_key_member(const char *key)
{
    wk_str rest = wk_str_of(key);
    wk_str_cut(&rest, '/');
    return wk_str_cut(&rest, '/');
}

bool wk_key_version(const char *key, int64_t *version)
{
    wk_str name = wk_key_member(key);
    return wk_str_to_i64(name, version) && name.ptr[name.len] == '/' && name.ptr[0] != '-' &&
           (name.ptr[0] != '0' || name.len == 1);
}

bool wk_key_marks_folder(const char *key)
{
    return wk_str_ends(wk_str_of(key), WK_STR("/"));
}

static uint64_t hash_of(const wk_object *object)
{
    const uint64_t words[] = {wk_str_hash(wk_str_of(object->key)),
                              wk_str_hash(wk_str_of(object->tag)), object->size};
    return wk_str_hash((wk_str){(const char *)words, sizeof words});
}

uint64_t wk_objects_stamp(wk_objects objects)
{
    uint64_t stamp = 0;
    for (size_t i = 0; i < objects.count; i++)
        stamp += hash_of(&objects.items[i]);
    return stamp;
}

uint64_t wk_objects_stamp_version(wk_objects objects, int64_t version)
{
    uint64_t stamp = 0;
    for (size_t i = 0; i < objects.count; i++) {
        const char *key = objects.items[i].key;
        wk_str member = wk_key_member(key);
        bool is_config =
            wk_str_eq(member, WK_STR("config.pbtxt")) || wk_str_eq(member, WK_STR("configs"));
        int64_t number;
        if (!wk_key_marks_folder(key) &&
            (wk_key_version(key, &number) ? number == version : !is_config))
            stamp += hash_of(&objects.items[i]);
    }
    return stamp;
}
