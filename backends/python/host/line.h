/* line.h: carries messages between the server and a Python worker; whelk_worker/line.py is its
 * other end. The two take turns. A message lies in anonymous shared memory, which grows as needed,
 * and a socket says that it is there. Thread: any, one at a time. */
#pragma once

#include "base/error.h"
#include "base/str.h"

/* A message is some records (record.h). Each question gets DONE or FAILED for an answer. */
typedef enum {
    WK_PY_DONE,
    WK_PY_FAILED,

    /* The server's questions. */
    WK_PY_IMPORT,
    WK_PY_COMPLETE_CONFIG,
    WK_PY_INITIALIZE,
    WK_PY_EXECUTE,
    WK_PY_IS_READY,
    WK_PY_FINALIZE,

    /* The worker's. */
    WK_PY_LOG,
    WK_PY_SEND,
    WK_PY_ABANDON,
    WK_PY_IS_CANCELLED,
    WK_PY_CALL,
    WK_PY_CALL_NEXT,
    WK_PY_CALL_CANCEL,
    WK_PY_CALL_DROP,
    WK_PY_LOAD_MODEL,
    WK_PY_UNLOAD_MODEL,
    WK_PY_IS_MODEL_READY,
    WK_PY_FAMILY_NEW,
    WK_PY_FAMILY_DELETE,
    WK_PY_METRIC_NEW,
    WK_PY_METRIC_DELETE,
    WK_PY_METRIC_USE,
    WK_PY_KIND_COUNT,
} wk_py_kind;

typedef struct {
    int socket;
    int memory;
    char *base;
    size_t mapped;
    size_t length;       /* of the message being written */
    uint32_t count;      /* its records */
    int failure;         /* its errno, which is sticky */
    bool is_garbled;     /* what was received made no sense */
    bool is_swollen;     /* a message has touched more memory than a line keeps */
    unsigned small_ones; /* messages since then */
} wk_py_line;

typedef struct {
    wk_py_kind kind;
    uint32_t count;
    wk_str records; /* borrowed until the line is next written to */
} wk_py_message;

/* The caller closes *far_socket once the worker has it. The memory is the same for both. Call
 * wk_py_line_fini also after a failure. */
WK_NODISCARD wk_error *wk_py_line_init(wk_py_line *line, int *far_socket);
void wk_py_line_fini(wk_py_line *line);

/* Thread: any, at any time. Ends each wait on the line, now and later. */
void wk_py_line_cut(wk_py_line *line);

/* Starts an empty message. So does receiving one. */
static inline void wk_py_line_clear(wk_py_line *line)
{
    line->length = line->count = 0;
    line->failure = 0;
}

/* Adds size bytes to the message, to be filled in before the next call. They are unaligned. */
char *wk_py_line_add(wk_py_line *line, size_t size);

/* Whether the message could be written. */
WK_NODISCARD wk_error *wk_py_line_check(const wk_py_line *line);

/* Both return false if the other end has gone, or is not to be understood. */
WK_NODISCARD bool wk_py_line_send(wk_py_line *line, wk_py_kind kind);
WK_NODISCARD bool wk_py_line_receive(wk_py_line *line, wk_py_message *message);

/* Returns false if wk_py_line_receive would still wait at deadline_ns, which is not WK_NEVER. */
bool wk_py_line_await(const wk_py_line *line, uint64_t deadline_ns);

/* Whether the worker began to read the message that was last sent. */
bool wk_py_line_was_taken(const wk_py_line *line);
