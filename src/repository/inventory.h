/* inventory.h: the objects that a listing of a remote repository has given, and what they say about
 * a model. A key is relative to the repository, so it starts with the name of a model's folder. */
#pragma once

#include "base/arena.h"
#include "repository/storage_module.h"

/* Borrowed, and sorted by key. */
typedef struct {
    const wk_object *items;
    size_t count;
} wk_objects;

/* Zeroed, it is empty and ready. Free its arena. */
typedef struct {
    wk_arena arena;
    wk_object *items;
    uint32_t count;
    uint32_t capacity;
} wk_inventory;

/* A wk_object_visitor that copies. */
WK_NODISCARD wk_error *wk_inventory_add(const wk_object *object, void *inventory);
wk_objects wk_inventory_sort(wk_inventory *inventory);

/* NULL if there is none. */
const wk_object *wk_objects_find(wk_objects objects, const char *key);

/* What a key has or lies under in the model's folder: "1" for "m/1/model.onnx". */
wk_str wk_key_member(const char *key);

/* Whether that is named as a version's folder must be. */
bool wk_key_version(const char *key, int64_t *version);

bool wk_key_marks_folder(const char *key);

/* Hashes of one model's keys, sizes and tags: all of them, and those that one version may read. */
uint64_t wk_objects_stamp(wk_objects objects);
uint64_t wk_objects_stamp_version(wk_objects objects, int64_t version);
