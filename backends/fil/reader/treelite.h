/* treelite.h: opens Treelite, has it load a file, and lends out the arrays of what it loaded. */
#pragma once

#include "base/error.h"
#include "base/str.h"
#include "fil/reading.h"

/* Writes its name and release to `engine`. `configured` may be empty. */
WK_NODISCARD wk_error *wk_tl_open(const char *configured, const char *backend_folder, char *engine,
                                  size_t engine_size);

/* `contents` are those of the file. */
WK_NODISCARD wk_error *wk_tl_load(wk_forest_format format, const char *path, wk_str contents,
                                  bool allows_unknown, void **model);

/* Accepts NULL. */
void wk_tl_free(void *model);

/* Borrowed from the model. */
typedef struct {
    const void *items;
    size_t item_size;
    size_t count;
} wk_tl_array;

#define WK_TL_REAL 0 /* as an item size: FP32 or FP64 */
#define WK_TL_HEADER SIZE_MAX

/* How many items a field must have. */
typedef enum {
    WK_TL_ANY,
    WK_TL_ONE,
    WK_TL_EACH
} wk_tl_extent;

typedef struct {
    const char *name;
    size_t offset; /* of its wk_tl_array */
    size_t item_size;
    wk_tl_extent extent;
} wk_tl_field;

/* Gets the fields of a tree, or of WK_TL_HEADER, and checks their sizes. Those of WK_TL_EACH must
 * have as many items as the first of them. */
WK_NODISCARD wk_error *wk_tl_get(void *model, size_t tree, const wk_tl_field *fields, size_t count,
                                 void *arrays);

#define WK_TL_AT(type, array, index) (((const type *)(array).items)[index])

static inline double wk_tl_real(wk_tl_array array, size_t index)
{
    return array.item_size == sizeof(float) ? WK_TL_AT(float, array, index)
                                            : WK_TL_AT(double, array, index);
}
