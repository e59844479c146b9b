/* parameter.c: see parameter.h. */
#include "model/parameter.h"

size_t wk_parameter_size(TRITONSERVER_ParameterType type, const void *value)
{
    switch (type) {
    case TRITONSERVER_PARAMETER_STRING:
        return strlen(value) + 1;
    case TRITONSERVER_PARAMETER_BOOL:
        return sizeof(bool);
    default:
        return sizeof(int64_t);
    }
}

TRITONSERVER_Parameter *wk_parameter_new(const char *name, TRITONSERVER_ParameterType type,
                                         const void *value, uint64_t size)
{
    if ((unsigned)type > TRITONSERVER_PARAMETER_BYTES)
        return NULL;
    bool is_bytes = type == TRITONSERVER_PARAMETER_BYTES;
    size_t value_size = is_bytes ? 0 : wk_parameter_size(type, value);
    size_t name_size = strlen(name) + 1;
    TRITONSERVER_Parameter *made = malloc(sizeof *made + value_size + name_size);
    if (!made)
        return NULL;
    char *room = (char *)(made + 1);
    *made = (TRITONSERVER_Parameter){
        .name = memcpy(room + value_size, name, name_size),
        .type = type,
        .value = is_bytes ? value : memcpy(room, value, value_size),
        .size = is_bytes ? size : value_size - (type == TRITONSERVER_PARAMETER_STRING)};
    return made;
}

wk_error *wk_parameters_add(wk_parameters *parameters, wk_arena *arena, const char *name,
                            TRITONSERVER_ParameterType type, const void *value)
{
    wk_parameter added = {.name = wk_arena_text(arena, wk_str_of(name)),
                          .type = type,
                          .value = wk_arena_copy(arena, value, wk_parameter_size(type, value))};
    wk_parameter *items = wk_arena_make_room(arena, parameters->items, sizeof *items,
                                             parameters->count, &parameters->capacity);
    if (!items)
        return wk_error_no_memory();
    parameters->items = items;
    if (!added.name || !added.value)
        return wk_error_no_memory();
    items[parameters->count++] = added;
    return NULL;
}

wk_error *wk_parameters_get(const wk_parameters *parameters, uint32_t index, const char **name,
                            TRITONSERVER_ParameterType *type, const void **value)
{
    if (index >= parameters->count)
        return wk_errorf(WK_INVALID_ARG, "out of bounds index %u: there are %u parameters", index,
                         parameters->count);
    *name = parameters->items[index].name;
    *type = parameters->items[index].type;
    *value = parameters->items[index].value;
    return NULL;
}
