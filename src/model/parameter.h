/* parameter.h: the named values that requests and responses carry. */
#pragma once

#include "base/arena.h"
#include "model/types.h"

typedef struct {
    const char *name;
    TRITONSERVER_ParameterType type;
    const void *value; /* the characters of a string, or a pointer to the number or boolean */
} wk_parameter;

/* With a string's NUL. The type is not BYTES. */
size_t wk_parameter_size(TRITONSERVER_ParameterType type, const void *value);

/* One that stands alone, as a load parameter or a metric's label. One block of the heap. */
struct TRITONSERVER_Parameter {
    const char *name;
    TRITONSERVER_ParameterType type;
    const void *value; /* BYTES are borrowed */
    uint64_t size;     /* without a string's NUL */
};

/* size is only read for BYTES. NULL without memory, or for a type that does not exist. */
TRITONSERVER_Parameter *wk_parameter_new(const char *name, TRITONSERVER_ParameterType type,
                                         const void *value, uint64_t size);

typedef struct {
    wk_parameter *items;
    uint32_t count;
    uint32_t capacity;
} wk_parameters;

/* Copies name and value into the arena. The type is not BYTES. */
WK_NODISCARD wk_error *wk_parameters_add(wk_parameters *parameters, wk_arena *arena,
                                         const char *name, TRITONSERVER_ParameterType type,
                                         const void *value);

WK_NODISCARD wk_error *wk_parameters_get(const wk_parameters *parameters, uint32_t index,
                                         const char **name, TRITONSERVER_ParameterType *type,
                                         const void **value);
