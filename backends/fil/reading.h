/* reading.h: what the backend and the program forest_reader agree on.
 *
 * Treelite follows a file's indices unchecked, so a damaged file can crash it or make it loop. It
 * therefore runs in a process of its own, and the server gets only a forest that has been checked.
 */
#pragma once

#include "base/error.h"
#include "fil/forest.h"

#define WK_READER_PROGRAM "forest_reader"

/* The reader's arguments. Any but the file and the folder may be empty. */
enum {
    WK_READER_FILE = 1,
    WK_READER_MODEL_TYPE,
    WK_READER_ALLOWS_UNKNOWN, /* not empty to ignore unknown fields of XGBoost's */
    WK_READER_WANTS_SHARES,   /* not empty to include WK_PART_SHARES */
    WK_READER_LIBRARY,
    WK_READER_FOLDER, /* the backend's */
    WK_READER_ARGUMENT_COUNT,
};

/* It writes a forest here, or a wk_reader_failure. An embedding program may take the exit status
 * for itself, so this file tells the whole outcome. Whatever the reader prints is a warning. */
#define WK_READER_RESULT_FD 3
#define WK_READER_FAILED UINT32_MAX
#define WK_READER_MAX_TEXT 2048

typedef struct {
    uint32_t mark; /* WK_READER_FAILED, where a forest has its version */
    uint32_t code;
    char message[WK_READER_MAX_TEXT]; /* the file may end after its terminator */
} wk_reader_failure;

typedef enum {
    WK_XGBOOST_BINARY,
    WK_XGBOOST_JSON,
    WK_XGBOOST_UBJ,
    WK_LIGHTGBM,
    WK_CHECKPOINT,
    WK_FORMAT_COUNT,
} wk_forest_format;

static const struct {
    const char *model_type;
    const char *file;
} wk_forest_formats[WK_FORMAT_COUNT] = {
    [WK_XGBOOST_BINARY] = {"xgboost", "xgboost.model"},
    [WK_XGBOOST_JSON] = {"xgboost_json", "xgboost.json"},
    [WK_XGBOOST_UBJ] = {"xgboost_ubj", "xgboost.ubj"},
    [WK_LIGHTGBM] = {"lightgbm", "model.txt"},
    [WK_CHECKPOINT] = {"treelite_checkpoint", "checkpoint.tl"},
};

/* WK_FORMAT_COUNT if there is none. */
static inline wk_forest_format wk_forest_format_named(const char *model_type)
{
    wk_forest_format format = 0;
    while (format < WK_FORMAT_COUNT &&
           strcmp(wk_forest_formats[format].model_type, model_type) != 0)
        format++;
    return format;
}

/* In the backend: runs the reader and waits for it. Fills in arguments[0]. *forest starts zeroed,
 * and the caller frees its memory, also after a failure. */
WK_NODISCARD wk_error *wk_forest_read(wk_forest *forest, const char *model,
                                      const char *arguments[WK_READER_ARGUMENT_COUNT + 1]);
