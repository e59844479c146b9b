/* treelite_api.h: the part of Treelite's C API that is used, so that building needs no Treelite.
 * A test compiles it against the makers' header. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    void *buf;
    char *format;
    size_t itemsize;
    size_t nitem;
} wk_tl_frame;

/* Each name lacks its "Treelite". */
#define WK_TL_CALLS(CALL)                                                                          \
    CALL(const char *, GetLastError, (void))                                                       \
    CALL(int, RegisterLogCallback, (void (*)(const char *)))                                       \
    CALL(int, RegisterWarningCallback, (void (*)(const char *)))                                   \
    CALL(int, LoadXGBoostModelLegacyBinary, (const char *, const char *, void **))                 \
    CALL(int, LoadXGBoostModelJSON, (const char *, const char *, void **))                         \
    CALL(int, LoadXGBoostModelUBJSON, (const char *, const char *, void **))                       \
    CALL(int, LoadLightGBMModel, (const char *, const char *, void **))                            \
    CALL(int, DeserializeModelFromBytes, (const char *, size_t, void **))                          \
    CALL(int, GetHeaderField, (void *, const char *, wk_tl_frame *))                               \
    CALL(int, GetTreeField, (void *, uint64_t, const char *, wk_tl_frame *))                       \
    CALL(int, FreeModel, (void *))

/* The values in its fields, which are those of its checkpoints. */
enum {
    WK_TL_LEAF,
    WK_TL_NUMERICAL,
    WK_TL_CATEGORICAL
};
enum {
    WK_TL_EQ = 1,
    WK_TL_LT,
    WK_TL_LE,
    WK_TL_GT,
    WK_TL_GE
};
enum {
    WK_TL_MULTI_CLASS_TASK = 2
};
