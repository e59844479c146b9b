/* grpc_parameter.h: the entries of a map from names to InferParameter, both ways. */
#pragma once

#include "base/error.h"
#include "frontend/parameter.h"

/* Sets of the choices of an InferParameter. */
#define WK_GRPC_CHOICE(type) (1U << (type))

/* Reads one entry. *choice is that of its value, or 0 if it has none. Borrows entry. */
WK_NODISCARD wk_error *wk_grpc_parameter_read(wk_str entry, wk_parameter *out, unsigned *choice);

/* An error, unless choice is among those allowed. */
WK_NODISCARD wk_error *wk_grpc_parameter_expect(wk_str name, unsigned choice, unsigned allowed);

/* A whole entry, as the field of this number. put returns the new end. */
size_t wk_grpc_parameter_size(uint32_t number, const wk_parameter *parameter);
char *wk_grpc_parameter_put(char *out, uint32_t number, const wk_parameter *parameter);
