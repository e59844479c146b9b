/* grpc_contents.h: turns the typed lists of an input (InferTensorContents) into a raw tensor.
 * A list may be packed or not, and may come in several parts. */
#pragma once

#include "base/error.h"
#include "base/tensor.h"

/* The field of InferInputTensor that holds the lists. */
#define WK_GRPC_INPUT_CONTENTS 5

typedef struct {
    wk_str message; /* the whole InferInputTensor */
    wk_str name;    /* these two are for errors */
    wk_str model;
    wk_type type;
} wk_grpc_contents;

/* Checks every value against the type, and gives the raw tensor's size in out->len. If the message
 * already holds the tensor in that form, out->ptr points at it; else it is NULL. */
WK_NODISCARD wk_error *wk_grpc_contents_measure(const wk_grpc_contents *contents, wk_str *out);

/* Writes as many bytes as were measured. */
void wk_grpc_contents_copy(const wk_grpc_contents *contents, char *out);
