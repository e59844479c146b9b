/* port.h: a model's inputs and outputs, in the form that each request needs them. */
#pragma once

#include "base/tensor.h"
#include "config/config.h"
#include "model/labels.h"
#include "model/types.h"

/* A leading -1 stands for the batch if the model batches. Any other -1 is a variable size. */
typedef struct {
    const int64_t *dims;
    uint32_t rank;
} wk_shape;

typedef struct {
    const char *name;
    wk_type type;
    wk_shape outer; /* as clients see it */
    wk_shape inner; /* as the backend sees it */
    bool reshapes;
    bool is_optional;
    bool is_ragged;
    wk_labels labels;
} wk_port;

typedef struct {
    wk_port *items; /* in the config's order */
    uint32_t count;
} wk_ports;

/* Sets the model's ports and its public description from its final config, and reads labels. */
WK_NODISCARD wk_error *wk_ports_build(wk_model *model);

/* NULL if there is none. The search starts at `hint`: callers tend to follow the config's order. */
const wk_port *wk_ports_find(const wk_ports *ports, const char *name, uint32_t hint);

/* The error for a name that is none of these ports, the model's inputs or its outputs. */
WK_NODISCARD WK_COLD wk_error *wk_ports_unknown(const wk_model *model, const wk_ports *ports,
                                                const char *wrong);

/* Whether dims is one of the shapes that the pattern allows. */
bool wk_shape_allows(wk_shape pattern, const int64_t *dims, size_t rank);

/* Carries the variable sizes of dims, which `from` allows, over to a shape of the form `to`. */
void wk_shape_convert(wk_shape from, const int64_t *dims, wk_shape to, int64_t *out);
