/* shm.c: see shm.h. A region keeps its object open, to ask for its size and to map it anew after a
 * fault. Nothing is unmapped under the lock, since that can take long. */
#include "shm/shm.h"

#include "base/list.h"
#include "shm/import.h"
#include "shm/mapping.h"
#include "shm/object.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#define MAX_NAME_SIZE ((size_t)1024)
#define MAX_REGIONS ((size_t)16384)

typedef struct wk_shm_region {
    wk_shm *shm;
    wk_shm_object object; /* of system memory */
    wk_import *import;    /* of CUDA memory; else NULL */
    wk_str name;          /* both are followed by a NUL */
    wk_str key;
    uint64_t offset;
    uint64_t byte_size;

    /* lock */
    wk_mapping *mapping; /* NULL if byte_size is 0 */
    size_t uses;
    bool is_listed;
    bool is_leaving; /* the last use frees it */
    wk_list link;    /* among those about to be freed */
    char text[];
} region;

struct wk_shm {
    bool allows_clients;
    size_t capacity;
    pthread_mutex_t lock;
    size_t count;      /* lock */
    region *regions[]; /* lock; sorted by name */
};

/* Each region takes a descriptor, and most of those must be left for connections. */
static size_t most_regions(void)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) ? MAX_REGIONS : WK_MIN(files.rlim_cur / 4, MAX_REGIONS);
}

wk_error *wk_shm_new(bool allows_clients, wk_shm **out)
{
    size_t capacity = allows_clients ? most_regions() : 0;
    wk_shm *shm = *out = wk_zalloc(sizeof *shm + capacity * sizeof(region *));
    if (!shm)
        return wk_error_no_memory();
    shm->allows_clients = allows_clients;
    shm->capacity = capacity;
    pthread_mutex_init(&shm->lock, NULL);
    return NULL;
}

static void region_free(region *r)
{
    wk_mapping_unref(r->mapping);
    wk_import_unref(r->import);
    if (r->object.file >= 0)
        close(r->object.file);
    free(r);
}

void wk_shm_free(wk_shm *shm)
{
    if (!shm)
        return;
    for (size_t i = 0; i < shm->count; i++)
        region_free(shm->regions[i]);
    pthread_mutex_destroy(&shm->lock);
    free(shm);
}

static wk_shm_kind kind_of(const region *r)
{
    return r->import ? WK_SHM_CUDA : WK_SHM_SYSTEM;
}

static const char *kind_name(wk_shm_kind kind)
{
    return kind == WK_SHM_CUDA ? "cuda" : "system";
}

/* ---- The list. The caller holds the lock. ---- */

/* NULL if there is none. *place is where it is, or belongs. */
static region *find(const wk_shm *shm, wk_str name, size_t *place)
{
    size_t low = 0;
    for (size_t high = shm->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        wk_str other = shm->regions[middle]->name;
        int order = name.len ? memcmp(other.ptr, name.ptr, WK_MIN(other.len, name.len)) : 0;
        if (order < 0 || (order == 0 && other.len < name.len))
            low = middle + 1;
        else
            high = middle;
    }
    *place = low;
    return low < shm->count && wk_str_eq(shm->regions[low]->name, name) ? shm->regions[low] : NULL;
}

static void unlist(wk_shm *shm, size_t place)
{
    shm->regions[place]->is_listed = false;
    for (shm->count--; place < shm->count; place++)
        shm->regions[place] = shm->regions[place + 1];
}

static wk_error *list(wk_shm *shm, region *r)
{
    size_t place;
    const region *namesake = find(shm, r->name, &place);
    if (namesake && !namesake->is_leaving)
        return wk_errorf(WK_ALREADY_EXISTS,
                         "shared memory region '%s' already in manager; unregister it first, or "
                         "choose another name",
                         r->name.ptr);
    if (namesake)
        unlist(shm, place);
    if (shm->count == shm->capacity)
        return wk_errorf(WK_UNAVAILABLE,
                         "failed to register shared memory region '%s': %zu regions are "
                         "registered, which is the limit; unregister those that are not in use",
                         r->name.ptr, shm->capacity);
    for (size_t i = shm->count++; i > place; i--)
        shm->regions[i] = shm->regions[i - 1];
    shm->regions[place] = r;
    r->is_listed = true;
    return NULL;
}

/* The places of the regions that a name stands for: all of them if it is empty. */
static void select_places(const wk_shm *shm, wk_str name, size_t *first, size_t *end)
{
    *first = 0;
    *end = shm->count;
    if (name.len) {
        bool found = find(shm, name, first) != NULL;
        *end = *first + found;
    }
}

/* ---- Registering ---- */

static wk_error *check_text(const char *what, wk_str text)
{
    if (text.len <= MAX_NAME_SIZE && wk_utf8_valid(text) &&
        !(text.len && memchr(text.ptr, '\0', text.len)))
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "cannot register shared memory region: its %s '%.*s' must be UTF-8 text of at "
                     "most %zu bytes, with no NUL",
                     what, WK_STR_ARG(text), MAX_NAME_SIZE);
}

static wk_error *attach(region *r)
{
    WK_TRY(wk_shm_object_open(r->name.ptr, r->key.ptr, &r->object));
    uint64_t size = wk_shm_object_size(&r->object);
    wk_error *err = NULL;
    if (r->offset > size || r->byte_size > size - r->offset)
        err = wk_errorf(WK_INVALID_ARG,
                        "invalid args: offset %" PRIu64 " and byte_size %" PRIu64
                        " do not fit in the %" PRIu64 " bytes of '%s'",
                        r->offset, r->byte_size, size, r->key.ptr);
    else if (r->byte_size)
        err = wk_mapping_new(r->object.file, r->offset, r->byte_size, &r->mapping);
    return wk_error_wrap(err, "failed to register shared memory region '%s'", r->name.ptr);
}

static wk_error *check_request(const wk_shm *shm, wk_shm_kind kind, wk_str name, wk_str key)
{
    if (!shm->allows_clients)
        return wk_errorf(WK_UNSUPPORTED, "Client shared memory is disabled. Start the server with "
                                         "'--allow-client-shm=true' to enable.");
    if (!name.len)
        return wk_errorf(WK_INVALID_ARG,
                         "'region name' is necessary to register %s shared memory region",
                         kind_name(kind));
    WK_TRY(check_text("name", name));
    return check_text("key", key);
}

/* NULL without memory. */
static region *region_new(wk_shm *shm, wk_str name, wk_str key)
{
    region *r = wk_zalloc(sizeof *r + name.len + 1 + key.len + 1);
    if (!r)
        return NULL;
    *r = (region){.shm = shm,
                  .object.file = -1,
                  .name = {r->text, name.len},
                  .key = {r->text + name.len + 1, key.len}};
    memcpy(r->text, name.ptr, name.len);
    if (key.len)
        memcpy(r->text + name.len + 1, key.ptr, key.len);
    return r;
}

/* Takes the region, and the error of attaching it. */
static wk_error *admit(region *r, wk_error *err)
{
    if (!err) {
        pthread_mutex_lock(&r->shm->lock);
        err = list(r->shm, r);
        pthread_mutex_unlock(&r->shm->lock);
    }
    if (err)
        region_free(r);
    return err;
}

wk_error *wk_shm_register(wk_shm *shm, wk_str name, wk_str key, uint64_t offset, uint64_t byte_size)
{
    WK_TRY(check_request(shm, WK_SHM_SYSTEM, name, key));
    region *r = region_new(shm, name, key);
    if (!r)
        return wk_error_no_memory();
    r->offset = offset;
    r->byte_size = byte_size;
    return admit(r, attach(r));
}

wk_error *wk_shm_register_cuda(wk_shm *shm, wk_str name, wk_str handle, int64_t gpu,
                               uint64_t byte_size)
{
    if (!wk_gpu_count())
        return wk_errorf(WK_UNSUPPORTED,
                         "failed to register CUDA shared memory region: '%.*s', GPUs not supported "
                         "here: %s. Use system shared memory",
                         WK_STR_ARG(name), wk_gpu_absence());
    WK_TRY(check_request(shm, WK_SHM_CUDA, name, WK_STR("")));
    region *r = region_new(shm, name, WK_STR(""));
    if (!r)
        return wk_error_no_memory();
    r->byte_size = byte_size;
    wk_error *err = wk_import_new(handle, gpu, byte_size, &r->import);
    return admit(
        r, wk_error_wrap(err, "failed to register CUDA shared memory region '%s'", r->name.ptr));
}

void wk_shm_unregister(wk_shm *shm, wk_shm_kind kind, wk_str name)
{
    wk_list unused;
    wk_list_init(&unused);
    size_t first;
    size_t end;
    pthread_mutex_lock(&shm->lock);
    select_places(shm, name, &first, &end);
    while (end-- > first) {
        region *r = shm->regions[end];
        if (kind_of(r) != kind)
            continue;
        r->is_leaving = true;
        if (!r->uses) {
            unlist(shm, end);
            wk_list_append(&unused, &r->link);
        }
    }
    pthread_mutex_unlock(&shm->lock);
    for (wk_list *link; (link = wk_list_pop(&unused));)
        region_free(WK_CONTAINER_OF(link, region, link));
}

static void describe(const region *r, wk_buf *out)
{
    wk_buf_add_text(out, "{\"name\":");
    wk_buf_add_json_string(out, r->name);
    if (r->import) {
        wk_buf_addf(out, ",\"device_id\":%" PRId64, r->import->gpu);
    } else {
        wk_buf_add_text(out, ",\"key\":");
        wk_buf_add_json_string(out, r->key);
        wk_buf_addf(out, ",\"offset\":%" PRIu64, r->offset);
    }
    wk_buf_addf(out, ",\"byte_size\":%" PRIu64 "}", r->byte_size);
}

wk_error *wk_shm_status(wk_shm *shm, wk_shm_kind kind, wk_str name, wk_buf *out)
{
    size_t first;
    size_t end;
    size_t count = 0;
    wk_buf_add_char(out, '[');
    pthread_mutex_lock(&shm->lock);
    select_places(shm, name, &first, &end);
    for (size_t i = first; i < end; i++) {
        if (kind_of(shm->regions[i]) != kind)
            continue;
        wk_buf_add_text(out, count++ ? "," : "");
        describe(shm->regions[i], out);
    }
    pthread_mutex_unlock(&shm->lock);
    wk_buf_add_char(out, ']');
    if (name.len && !count)
        return wk_errorf(WK_NOT_FOUND, "Unable to find %s shared memory region: '%.*s'",
                         kind_name(kind), WK_STR_ARG(name));
    return out->failed ? wk_error_no_memory() : NULL;
}

/* ---- Spans ---- */

static wk_error *check_range(const region *r, const wk_shm_range *range)
{
    const char *name = r->name.ptr;
    uint64_t end;
    wk_error *err;
    if (range->offset > r->byte_size || (range->offset == r->byte_size && range->byte_size))
        err = wk_errorf(WK_INVALID_ARG, "Invalid offset for shared memory region: '%s'", name);
    else if (__builtin_add_overflow(range->offset, range->byte_size, &end))
        return wk_errorf(WK_INVALID_ARG,
                         "Integer overflow detected: byte_size (%" PRIu64 ") + offset (%" PRIu64
                         ") exceeds maximum value (%" PRIu64 ") for region '%s'",
                         range->byte_size, range->offset, UINT64_MAX, name);
    else if (end > r->byte_size)
        err = wk_errorf(WK_INVALID_ARG, "Invalid offset + byte size for shared memory region: '%s'",
                        name);
    else
        return NULL;
    return wk_error_append(
        err, " has %" PRIu64 " bytes, and %" PRIu64 " were asked for at offset %" PRIu64,
        r->byte_size, range->byte_size, range->offset);
}

/* Under the lock. *replaced is a mapping for the caller to let go of. */
static wk_error *begin_use(wk_shm *shm, const wk_shm_range *range, wk_shm_span *out,
                           wk_mapping **replaced)
{
    size_t place;
    region *r = find(shm, range->region, &place);
    if (!r)
        return wk_errorf(WK_NOT_FOUND, "Unable to find shared memory region: '%.*s'; %s",
                         WK_STR_ARG(range->region),
                         shm->allows_clients ? "register it first"
                                             : "none can be registered without --allow-client-shm");
    WK_TRY(check_range(r, range));
    if (r->mapping && !wk_mapping_is_intact(r->mapping, r->byte_size)) {
        wk_mapping *fresh;
        WK_TRY(wk_mapping_new(r->object.file, r->offset, r->byte_size, &fresh));
        *replaced = r->mapping;
        r->mapping = fresh;
    }
    r->uses++;
    *out = (wk_shm_span){.data = r->mapping ? wk_mapping_data(r->mapping) + range->offset : r->text,
                         .size = range->byte_size,
                         .region = r,
                         .mapping = r->mapping ? wk_mapping_ref(r->mapping) : NULL,
                         .import = wk_import_ref(r->import),
                         .offset = range->offset};
    if (r->import && range->byte_size) {
        out->data = r->import->data + range->offset;
        out->is_on_gpu = true;
        out->gpu = r->import->gpu;
    }
    return NULL;
}

wk_error *wk_shm_acquire(wk_shm *shm, const wk_shm_range *range, wk_shm_span *out)
{
    wk_mapping *replaced = NULL;
    *out = (wk_shm_span){0};
    pthread_mutex_lock(&shm->lock);
    wk_error *err = begin_use(shm, range, out, &replaced);
    pthread_mutex_unlock(&shm->lock);
    wk_mapping_unref(replaced);
    if (!err)
        err = wk_shm_verify(out);
    if (err)
        wk_shm_release(out);
    return err;
}

/* An object that ends within a page raises no fault there, so its size has to be asked for too. */
wk_error *wk_shm_verify(const wk_shm_span *span)
{
    if (!span->size || span->import)
        return NULL;
    const region *r = span->region;
    uint64_t end = span->offset + span->size;
    uint64_t size = wk_shm_object_size(&r->object);
    if (size < r->offset + end)
        return wk_errorf(WK_INVALID_ARG,
                         "shared memory region '%s' has shrunk: '%s' now has %" PRIu64
                         " bytes, and the request needs %" PRIu64,
                         r->name.ptr, r->key.ptr, size, r->offset + end);
    if (!wk_mapping_is_intact(span->mapping, end))
        return wk_errorf(WK_UNAVAILABLE,
                         "shared memory region '%s' lost its memory during the request: '%s' was "
                         "truncated, or /dev/shm is full",
                         r->name.ptr, r->key.ptr);
    return NULL;
}

static wk_error *copy(const wk_shm_span *span, void *to, const void *from, size_t size)
{
    if (size && span->is_on_gpu)
        return wk_error_wrap(wk_gpu_copy(span->gpu, to, from, size), "shared memory region '%s'",
                             span->region->name.ptr);
    if (size)
        memcpy(to, from, size);
    return NULL;
}

wk_error *wk_shm_read(const wk_shm_span *span, void *to, size_t size)
{
    return copy(span, to, span->data, size);
}

wk_error *wk_shm_write(const wk_shm_span *span, const void *from, size_t size)
{
    return copy(span, span->data, from, size);
}

/* The driver gives one allocation one address, however often it is opened. */
static bool has_same_memory(const region *a, const region *b)
{
    if (!a->import || !b->import)
        return a->import == b->import && a->object.device == b->object.device &&
               a->object.inode == b->object.inode;
    return a->import->data == b->import->data ||
           memcmp(a->import->handle, b->import->handle, sizeof a->import->handle) == 0;
}

bool wk_shm_overlap(const wk_shm_span *a, const wk_shm_span *b)
{
    uint64_t a_start = a->region->offset + a->offset;
    uint64_t b_start = b->region->offset + b->offset;
    return has_same_memory(a->region, b->region) &&
           WK_MAX(a_start, b_start) < WK_MIN(a_start + a->size, b_start + b->size);
}

void wk_shm_finish(wk_shm_span *span)
{
    region *r = span->region;
    if (!r)
        return;
    span->region = NULL;
    wk_shm *shm = r->shm;
    size_t place;
    pthread_mutex_lock(&shm->lock);
    bool was_last = --r->uses == 0 && r->is_leaving;
    if (was_last && r->is_listed && find(shm, r->name, &place))
        unlist(shm, place);
    pthread_mutex_unlock(&shm->lock);
    if (was_last)
        region_free(r);
}

void wk_shm_release(wk_shm_span *span)
{
    wk_shm_finish(span);
    wk_mapping_unref(span->mapping);
    wk_import_unref(span->import);
    span->mapping = NULL;
    span->import = NULL;
}
