/* call.c: see call.h. The request's release and its final response each hold a reference. */
#define WHELK_OPTIONAL
#include "whelk/whelk.h"

#include "base/list.h"
#include "python/host/call.h"
#include "python/host/call_forms.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    wk_list link;
    TRITONSERVER_InferenceResponse *response;
} arrival;

struct wk_py_call {
    atomic_uint references;
    TRITONSERVER_Server *server;
    TRITONSERVER_ResponseAllocator *allocator;
    TRITONSERVER_InferenceRequest *request;
    wk_arena inputs;
    bool streams;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    wk_list arrivals;  /* lock */
    bool has_ended;    /* lock; the final flag has come */
    bool ended_bare;   /* lock; it came without a response */
    bool has_lost_one; /* lock; for lack of memory */
    bool is_forsaken;  /* lock */
};

static TRITONSERVER_Error *allocate(TRITONSERVER_ResponseAllocator *allocator, const char *name,
                                    size_t size, TRITONSERVER_MemoryType type, int64_t device,
                                    void *argument, void **buffer, void **buffer_argument,
                                    TRITONSERVER_MemoryType *actual_type, int64_t *actual_device)
{
    (void)allocator, (void)name, (void)type, (void)device, (void)argument;
    *actual_type = TRITONSERVER_MEMORY_CPU;
    *actual_device = 0;
    *buffer_argument = NULL;
    *buffer = size ? malloc(size) : NULL;
    return *buffer || !size ? NULL : wk_to_host(wk_error_no_memory());
}

static TRITONSERVER_Error *deallocate(TRITONSERVER_ResponseAllocator *allocator, void *buffer,
                                      void *buffer_argument, size_t size,
                                      TRITONSERVER_MemoryType type, int64_t device)
{
    (void)allocator, (void)buffer_argument, (void)size, (void)type, (void)device;
    free(buffer);
    return NULL;
}

static void delete_response(TRITONSERVER_InferenceResponse *response)
{
    if (response)
        wk_host_log_failure(TRITONSERVER_InferenceResponseDelete(response), "delete a response");
}

/* The first response of a list, or NULL. */
static TRITONSERVER_InferenceResponse *pop(wk_list *arrivals)
{
    wk_list *link = wk_list_pop(arrivals);
    if (!link)
        return NULL;
    arrival *first = WK_CONTAINER_OF(link, arrival, link);
    TRITONSERVER_InferenceResponse *response = first->response;
    free(first);
    return response;
}

static void delete_all(wk_list *arrivals)
{
    for (TRITONSERVER_InferenceResponse *response; (response = pop(arrivals));)
        delete_response(response);
}

wk_py_call *wk_py_call_ref(wk_py_call *call)
{
    if (call)
        atomic_fetch_add(&call->references, 1);
    return call;
}

void wk_py_call_unref(wk_py_call *call)
{
    if (!call || atomic_fetch_sub(&call->references, 1) > 1)
        return;
    delete_all(&call->arrivals);
    if (call->allocator)
        wk_host_log_failure(TRITONSERVER_ResponseAllocatorDelete(call->allocator),
                            "delete an allocator");
    if (call->request)
        wk_host_log_failure(TRITONSERVER_InferenceRequestDelete(call->request), "delete a request");
    wk_arena_fini(&call->inputs);
    pthread_cond_destroy(&call->changed);
    pthread_mutex_destroy(&call->lock);
    free(call);
}

static void on_release(TRITONSERVER_InferenceRequest *request, uint32_t flags, void *call)
{
    (void)request, (void)flags;
    wk_py_call_unref(call);
}

static void on_response(TRITONSERVER_InferenceResponse *response, uint32_t flags, void *argument)
{
    wk_py_call *call = argument;
    bool is_final = flags & TRITONSERVER_RESPONSE_COMPLETE_FINAL;
    pthread_mutex_lock(&call->lock);
    arrival *kept = response && !call->is_forsaken ? malloc(sizeof *kept) : NULL;
    if (kept) {
        kept->response = response;
        wk_list_append(&call->arrivals, &kept->link);
    }
    call->has_lost_one |= response && !kept;
    call->has_ended = is_final;
    call->ended_bare = is_final && !response;
    pthread_cond_broadcast(&call->changed);
    pthread_mutex_unlock(&call->lock);
    if (!kept)
        delete_response(response);
    if (is_final)
        wk_py_call_unref(call);
}

static wk_error *prepare(wk_py_call *call, const wk_py_record *record, json_t *notes)
{
    WK_TRY(wk_py_request_from_record(call->server, record, notes, &call->inputs, &call->request));
    WK_TRY_HOST(TRITONSERVER_ResponseAllocatorNew(&call->allocator, allocate, deallocate, NULL));
    WK_TRY_HOST(TRITONSERVER_InferenceRequestSetReleaseCallback(call->request, on_release, call));
    return wk_from_host(TRITONSERVER_InferenceRequestSetResponseCallback(
        call->request, call->allocator, NULL, on_response, call));
}

wk_error *wk_py_call_new(TRITONSERVER_Server *server, const wk_py_record *record, json_t *notes,
                         wk_py_call **out)
{
    wk_py_call *call = *out = malloc(sizeof *call);
    if (!call)
        return wk_error_no_memory();
    *call = (wk_py_call){.references = 1,
                         .server = server,
                         .streams = record->flags & WK_PY_STREAMS,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .changed = PTHREAD_COND_INITIALIZER};
    wk_list_init(&call->arrivals);
    wk_error *err = prepare(call, record, notes);
    if (err) {
        wk_py_call_unref(call);
        *out = NULL;
    }
    return err;
}

/* A refused request has taken its trace only if it got as far as a scheduler, and only such a
 * request can be cancelled. */
static void delete_if_untaken(TRITONSERVER_InferenceTrace *trace,
                              TRITONSERVER_InferenceRequest *refused)
{
    TRITONSERVER_Error *never_began = TRITONSERVER_InferenceRequestCancel(refused);
    if (!never_began)
        return;
    TRITONSERVER_ErrorDelete(never_began);
    wk_host_log_failure(TRITONSERVER_InferenceTraceDelete(trace), "delete a trace");
}

wk_error *wk_py_call_submit(wk_py_call *call, TRITONSERVER_InferenceTrace *trace)
{
    atomic_fetch_add(&call->references, 2);
    if (WHELK_TurnBegin)
        WHELK_TurnBegin();
    TRITONSERVER_Error *error = TRITONSERVER_ServerInferAsync(call->server, call->request, trace);
    if (WHELK_TurnEnd)
        WHELK_TurnEnd();
    if (error && trace)
        delete_if_untaken(trace, call->request);
    if (error)
        atomic_fetch_sub(&call->references, 2);
    return wk_from_host(error);
}

wk_error *wk_py_call_await(wk_py_call *call, uint64_t id, wk_py_line *line, bool *is_over)
{
    pthread_mutex_lock(&call->lock);
    while (wk_list_empty(&call->arrivals) && !call->has_ended && !call->is_forsaken &&
           !call->has_lost_one)
        pthread_cond_wait(&call->changed, &call->lock);
    TRITONSERVER_InferenceResponse *response = pop(&call->arrivals);
    bool is_last = call->has_ended && !call->ended_bare && wk_list_empty(&call->arrivals);
    bool is_forsaken = call->is_forsaken;
    bool has_lost_one = call->has_lost_one;
    pthread_mutex_unlock(&call->lock);

    *is_over = !call->streams || !response || is_last;
    wk_py_record head = {.id = id, .flags = *is_over ? WK_PY_IS_FINAL : 0};
    wk_error *err = NULL;
    if (is_forsaken)
        err = wk_errorf(WK_CANCELLED, "the call has ended");
    else if (has_lost_one)
        err = wk_error_no_memory();
    else if (response)
        err = wk_py_response_to_record(response, &head, line);
    else if (call->streams)
        wk_py_record_add(line, &head);
    else
        err = wk_errorf(WK_INTERNAL, "Unexpected empty response.");
    delete_response(response);
    return err ? err : wk_py_line_check(line);
}

void wk_py_call_stop(wk_py_call *call)
{
    wk_host_log_failure(TRITONSERVER_InferenceRequestCancel(call->request), "cancel a request");
}

void wk_py_call_forsake(wk_py_call *call)
{
    wk_list unread;
    wk_list_init(&unread);
    pthread_mutex_lock(&call->lock);
    call->is_forsaken = true;
    wk_list_splice(&unread, &call->arrivals);
    pthread_cond_broadcast(&call->changed);
    pthread_mutex_unlock(&call->lock);
    delete_all(&unread);
}
