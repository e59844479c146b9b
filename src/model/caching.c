/* caching.c: see caching.h. */
#include "model/caching.h"

#include "base/clock.h"
#include "model/model.h"
#include "model/trace.h"
#include "telemetry/log.h"

#define FINAL TRITONSERVER_RESPONSE_COMPLETE_FINAL
#define INPUT_ALIGNMENT ((size_t)16)

/* A request that the model must answer, until its final response. */
typedef struct {
    wk_factory *factory; /* makes the responses that the caller gets */
    wk_digest loads;
    wk_digest key;
    uint64_t spent_ns;
    uint32_t response_count;
    bool has_succeeded;
    wk_cache_entry *entry; /* of the latest response, if that is fit to keep */
} miss;

/* Takes the room that was reserved. The copy starts with the caller's pointer to each piece. */
static wk_error *copy_inputs(wk_request *request)
{
    size_t piece_count = 0, size = 0;
    for (uint32_t i = 0; i < request->input_count; i++) {
        piece_count += request->inputs[i]->buffer_count;
        size += wk_align_up(request->inputs[i]->byte_size, INPUT_ALIGNMENT);
    }
    size_t offset = wk_align_up(piece_count * sizeof(void *) + 1, INPUT_ALIGNMENT);
    char *copy = malloc(offset + size);
    if (!copy) {
        wk_cache_give_back(request->model->runtime->cache, request->byte_size);
        return wk_error_no_memory();
    }
    const void **original = request->submission.input_copy = (const void **)copy;
    for (uint32_t i = 0; i < request->input_count; i++) {
        const wk_input *input = request->inputs[i];
        for (wk_input_buffer *at = input->buffers; at < input->buffers + input->buffer_count;
             at++) {
            *original++ = at->data;
            at->data = memcpy(copy + offset, at->data, at->memory.size);
            offset += at->memory.size;
        }
        offset = wk_align_up(offset, INPUT_ALIGNMENT);
    }
    return NULL;
}

void wk_caching_restore_inputs(wk_request *request)
{
    const void **original = request->submission.input_copy;
    for (uint32_t i = 0; i < request->input_count; i++)
        for (uint32_t piece = 0; piece < request->inputs[i]->buffer_count; piece++)
            request->inputs[i]->buffers[piece].data = *original++;
    free((void *)request->submission.input_copy);
    wk_cache_give_back(request->model->runtime->cache, request->byte_size);
}

static wk_error *answer_hit(wk_request *request, const wk_cache_entry *entry, uint64_t start_ns)
{
    wk_factory *factory = request->factory;
    wk_model *model = request->model;
    wk_response *response;
    WK_TRY(wk_response_new(factory, &response));
    response->error = wk_caching_unpack(entry->bytes, response);
    wk_stats_count_pending(&model->stats, -1);
    if (response->error)
        wk_stats_count_failure(&model->stats, WK_FAILURE_OTHER, request->batch_size,
                               factory->submitted_ns);
    else
        wk_stats_count_hit(&model->stats, request->batch_size, factory->submitted_ns, start_ns);
    if (request->on_times && !response->error)
        request->on_times(request, &(wk_execution_times){0});
    if (model->scheduler->kind->keep_order)
        model->scheduler->kind->keep_order(model->scheduler, factory);
    wk_factory_send(factory, response, FINAL);
    wk_request_hand_back(request);
    return NULL;
}

static void miss_free(miss *self)
{
    wk_cache_entry_unref(self->entry);
    wk_factory_unref(self->factory);
    free(self);
}

/* Takes the private response, and gives the caller's equal; NULL only without memory. */
static wk_response *republish(miss *self, wk_response *inner)
{
    wk_response *outer;
    wk_error_free(wk_response_new(self->factory, &outer));
    self->response_count++;
    if (outer && inner->trace)
        outer->trace = wk_trace_ref(inner->trace);
    if (outer && inner->error) {
        outer->error = wk_error_copy(inner->error);
    } else if (outer) {
        wk_buf bytes = {0};
        bool is_fit = wk_caching_pack(inner, &bytes);
        outer->error =
            bytes.failed ? wk_error_no_memory() : wk_caching_unpack(wk_buf_str(&bytes), outer);
        self->has_succeeded = true;
        /* A backend may answer a cancelled request with as much as it has. */
        if (is_fit && self->response_count == 1 && !inner->factory->is_cancelled)
            self->entry = wk_cache_entry_new(self->key, &bytes);
        wk_buf_fini(&bytes);
    }
    wk_response_free(inner);
    return outer;
}

static void store(miss *self, uint64_t start_ns)
{
    wk_model *model = self->factory->model;
    wk_cache *cache = model->runtime->cache;
    /* A member that was loaded meanwhile may have had a part in the answer. */
    wk_digest loads = wk_caching_loads(model, wk_cache_secret(cache));
    if (memcmp(&loads, &self->loads, sizeof loads) != 0)
        return;
    if (wk_cache_add(cache, self->entry, start_ns) ||
        atomic_exchange(&model->stats.has_outgrown_cache, true))
        return;
    WK_LOG_WARNING("model '%s' gave a response of %zu bytes, which does not fit the response cache "
                   "of %llu: raise --cache-config=local,size=BYTES. This is said once",
                   model->info.name, self->entry->bytes.len,
                   (unsigned long long)wk_cache_capacity(cache));
}

static void on_response(wk_response *inner, uint32_t flags, void *data)
{
    miss *self = data;
    uint64_t start_ns = wk_now_ns();
    wk_response *outer = inner ? republish(self, inner) : NULL;
    if ((flags & FINAL) && self->entry && self->response_count == 1)
        store(self, start_ns);
    self->spent_ns += wk_now_ns() - start_ns;
    if ((flags & FINAL) && self->has_succeeded)
        wk_stats_count_miss(&self->factory->model->stats, self->spent_ns);
    wk_receiver receiver = self->factory->receiver;
    receiver.complete(outer, flags, receiver.complete_data);
    if (flags & FINAL)
        miss_free(self);
}

static wk_error *submit_miss(wk_request *request, wk_digest loads, wk_digest key, uint64_t start_ns)
{
    wk_model *model = request->model;
    miss *self = wk_zalloc(sizeof *self);
    if (!self)
        return wk_error_no_memory();
    self->factory = wk_factory_new(model, &request->receiver, request->factory->id);
    self->loads = loads;
    self->key = key;
    self->spent_ns = wk_now_ns() - start_ns;
    request->factory->receiver = (wk_receiver){
        .allocator = &wk_heap_allocator, .complete = on_response, .complete_data = self};
    wk_error *err = self->factory ? model->scheduler->kind->submit(model->scheduler, request)
                                  : wk_error_no_memory();
    if (err)
        miss_free(self);
    return err;
}

/* For a request whose inputs have no copy. */
static wk_error *submit_unstored(wk_request *request, uint64_t start_ns)
{
    wk_model *model = request->model;
    wk_stats_count_miss(&model->stats, wk_now_ns() - start_ns);
    if (!atomic_exchange(&model->stats.has_outgrown_copies, true))
        WK_LOG_WARNING("some answers of model '%s' are not stored in the response cache, as the "
                       "inputs of the requests in progress pass %llu bytes: raise "
                       "--cache-config=local,size=BYTES above that. This is said once",
                       model->info.name,
                       (unsigned long long)wk_cache_copy_limit(model->runtime->cache));
    return model->scheduler->kind->submit(model->scheduler, request);
}

static bool is_cacheable(const wk_request *request)
{
    for (uint32_t i = 0; i < request->input_count; i++)
        if (request->inputs[i]->next_policy)
            return false;
    /* An ensemble's members may keep the state of a sequence. */
    return request->model->backend ||
           (!request->has_text_correlation && !request->correlation_id && !request->flags);
}

wk_error *wk_caching_submit(wk_request *request)
{
    wk_model *model = request->model;
    if (!is_cacheable(request))
        return model->scheduler->kind->submit(model->scheduler, request);
    uint64_t start_ns = wk_now_ns();
    wk_cache *cache = model->runtime->cache;
    if (request->byte_size > wk_cache_copy_limit(cache)) /* so its answer was never stored */
        return submit_unstored(request, start_ns);
    bool has_copy = wk_cache_reserve(cache, request->byte_size);
    if (has_copy)
        WK_TRY(copy_inputs(request));
    wk_digest loads = wk_caching_loads(model, wk_cache_secret(cache));
    wk_digest key = wk_caching_key(request, loads, wk_cache_secret(cache));
    wk_cache_entry *entry = wk_cache_find(cache, key, start_ns);
    wk_error *err = entry      ? answer_hit(request, entry, start_ns)
                    : has_copy ? submit_miss(request, loads, key, start_ns)
                               : submit_unstored(request, start_ns);
    wk_cache_entry_unref(entry);
    return err;
}
