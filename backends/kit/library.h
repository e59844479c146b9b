/* library.h: finds an engine's shared library and opens it. */
#pragma once

#include "base/error.h"

typedef struct {
    const char *title;     /* "ONNX Runtime" */
    const char *backend;   /* "onnxruntime" */
    const char *file;      /* "libonnxruntime.so"; a version may follow it */
    const char *soname;    /* "libonnxruntime.so.1" */
    const char *variable;  /* the environment variable that gives its path */
    const char *in_wheel;  /* its folder under site-packages */
    const char *installer; /* a command that installs it */
} wk_library_spec;

typedef struct {
    void *handle; /* never closed: engines do not survive being unloaded */
    char *path;   /* the caller frees it */
} wk_library;

typedef struct {
    const char *name;
    size_t offset; /* of its pointer in a table of calls */
} wk_library_call;

/* Puts each function into the table. Returns the name of the first that is missing, or NULL. */
const char *wk_library_bind(const wk_library *library, const wk_library_call *calls, size_t count,
                            void *table);

/* A path in `configured` (which may be NULL), or else in the variable, is the only one tried.
 * Otherwise the first library that opens wins: in the backend's folder, in lib/ of the install
 * that holds that folder, beside that install if it is pip's, in the active Python environments,
 * on the system. No program is run. */
WK_NODISCARD wk_error *wk_library_open(const wk_library_spec *spec, const char *configured,
                                       const char *backend_folder, wk_library *out);
