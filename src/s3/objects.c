/* objects.c: see objects.h. */
#include "s3/objects.h"

#include "base/percent.h"
#include "s3/answer.h"

#include <inttypes.h>

/* ---- Listings ---- */

typedef struct {
    const char *root;
    const char *item;
    const char *time;
} listing_kind;

static const listing_kind of_objects = {"ListBucketResult", "Contents", "LastModified"};
static const listing_kind of_uploads = {"ListMultipartUploadsResult", "Upload", "Initiated"};

typedef struct {
    wk_bucket *bucket;
    const listing_kind *kind;
    const char *prefix;
    wk_object_visitor *visit;
    void *context;
    wk_get get;
    wk_str page; /* borrowed from the reply */
    wk_buf key;
    wk_buf tag;
    wk_buf previous_key;
} lister;

static wk_error *visit_item(lister *self, wk_str item, bool is_escaped, wk_arena *arena)
{
    wk_xml_text(item, "Key", &self->key);
    wk_xml_text(item, "ETag", &self->tag);
    for (size_t i = 0; is_escaped && i < self->key.len; i++)
        if (self->key.ptr[i] == '+')
            self->key.ptr[i] = ' ';
    wk_str key = wk_buf_str(&self->key);
    if (is_escaped && !wk_percent_decode(arena, &key))
        return wk_error_no_memory();
    const char *whole = wk_arena_text(arena, key);
    const wk_reply *reply = &self->get.reply;
    int64_t now_s = reply->date_s ? reply->date_s : wk_bucket_time(self->bucket);
    int64_t then_s = wk_time_of_iso(wk_xml_find(item, self->kind->time));
    wk_object object = {.tag = wk_buf_text(&self->tag),
                        .age_s = then_s ? now_s - then_s : WK_AGE_UNKNOWN};
    if (!whole || self->key.failed || self->tag.failed)
        return wk_error_no_memory();
    wk_str start = wk_str_of(self->bucket->address.prefix);
    bool has_size = wk_str_to_u64(wk_xml_find(item, "Size"), &object.size);
    if (!wk_str_starts(wk_str_of(whole), start) || !wk_fits_header(wk_buf_str(&self->tag)) ||
        (self->kind == &of_objects && !has_size))
        return wk_errorf(WK_INTERNAL, "the listing's entry for '%.*s' makes no sense",
                         WK_STR_ARG(key));
    if (self->kind == &of_objects && self->previous_key.len &&
        wk_str_eq(key, wk_buf_str(&self->previous_key)))
        return NULL; /* as when a page starts with the last of the one before */
    self->previous_key.len = 0;
    wk_buf_add_str(&self->previous_key, key);
    if (self->previous_key.failed)
        return wk_error_no_memory();
    object.key = whole + start.len;
    bool is_sought = wk_str_starts(wk_str_of(object.key), wk_str_of(self->prefix));
    return is_sought ? self->visit(&object, self->context) : NULL;
}

/* Taken for an empty listing, a proxy's page or half an answer would unload every model. */
static wk_error *find_page(wk_get *get)
{
    lister *self = WK_CONTAINER_OF(get, lister, get);
    wk_str body = wk_buf_str(&get->reply.body);
    return wk_xml_next(&body, self->kind->root, &self->page)
               ? NULL
               : wk_errorf(WK_UNAVAILABLE, "the answer is not a whole listing of S3's");
}

/* The query has all that sorts before the prefix. */
static wk_error *list_page(lister *self, wk_buf *query)
{
    wk_buf_add_text(query, "prefix=");
    wk_percent_encode(query, wk_str_of(self->bucket->address.prefix), false);
    wk_percent_encode(query, wk_str_of(self->prefix), false);
    if (self->kind == &of_uploads)
        wk_buf_add_text(query, "&uploads=");
    self->get.query = wk_buf_text(query);
    self->get.check = find_page;
    WK_TRY(query->failed ? wk_error_no_memory() : wk_bucket_get(self->bucket, &self->get));

    bool is_escaped = wk_str_eq(wk_xml_find(self->page, "EncodingType"), WK_STR("url"));
    wk_arena arena = {0};
    wk_error *err = NULL;
    for (wk_str rest = self->page, item; !err && wk_xml_next(&rest, self->kind->item, &item);)
        err = visit_item(self, item, is_escaped, &arena);
    wk_arena_fini(&arena);
    return err;
}

static void lister_fini(lister *self)
{
    wk_reply_fini(&self->get.reply);
    wk_buf_fini(&self->key);
    wk_buf_fini(&self->tag);
    wk_buf_fini(&self->previous_key);
}

wk_error *wk_bucket_list(wk_bucket *bucket, const wk_patience *patience, const char *prefix,
                         wk_object_visitor *visit, void *context)
{
    lister self = {bucket, &of_objects, prefix, visit, context, .get.patience = patience};
    wk_buf query = {0}, token = {0};
    wk_error *err = NULL;
    while (!err) {
        query.len = 0;
        if (token.len) {
            wk_buf_add_text(&query, "continuation-token=");
            wk_percent_encode(&query, wk_buf_str(&token), false);
            wk_buf_add_char(&query, '&');
        }
        wk_buf_add_text(&query, "encoding-type=url&list-type=2&");
        err = list_page(&self, &query);
        if (err || !wk_str_eq(wk_xml_find(self.page, "IsTruncated"), WK_STR("true")))
            break;
        uint64_t previous = wk_str_hash(wk_buf_str(&token));
        wk_xml_text(self.page, "NextContinuationToken", &token);
        if (token.failed)
            err = wk_error_no_memory();
        else if (!token.len || wk_str_hash(wk_buf_str(&token)) == previous)
            err = wk_errorf(WK_INTERNAL, "the listing is cut short, and does not say where it goes "
                                         "on: the store must support ListObjectsV2");
    }
    /* A bucket is a folder, though no object can mark it as one. */
    if (!err && !*bucket->address.prefix && !*prefix)
        err = visit(&(wk_object){.key = "", .tag = "", .age_s = WK_AGE_UNKNOWN}, context);
    wk_buf_fini(&query);
    wk_buf_fini(&token);
    lister_fini(&self);
    return err;
}

/* One page, of a thousand, is enough to tell that an upload is going on. */
wk_error *wk_bucket_list_uploads(wk_bucket *bucket, const wk_patience *patience, const char *prefix,
                                 wk_object_visitor *visit, void *context)
{
    lister self = {bucket, &of_uploads, prefix, visit, context, .get.patience = patience};
    wk_buf query = {0};
    wk_error *err = list_page(&self, &query);
    wk_buf_fini(&query);
    lister_fini(&self);
    return err;
}

/* ---- Downloads ---- */

typedef struct {
    wk_get get;
    wk_buf tag; /* as asked for, or else as the first answer gave it */
    wk_byte_taker *take;
    void *context;
    uint64_t taken;
    uint64_t position; /* of this answer's next byte */
    bool is_checked;
} fetcher;

static wk_str unquoted(wk_str tag)
{
    return tag.len > 1 && tag.ptr[0] == '"' ? (wk_str){tag.ptr + 1, tag.len - 2} : tag;
}

static wk_error *changed(void)
{
    return wk_errorf(WK_NOT_FOUND, "it has changed since it was listed");
}

/* A try goes on where the one before broke off. */
static void prepare(wk_get *get, wk_buf *headers)
{
    fetcher *self = WK_CONTAINER_OF(get, fetcher, get);
    self->is_checked = false;
    wk_str tag = unquoted(wk_buf_str(&self->tag));
    if (tag.len)
        wk_buf_addf(headers, "if-match:\"%.*s\"\n", (int)tag.len, tag.ptr);
    if (self->taken)
        wk_buf_addf(headers, "range:bytes=%" PRIu64 "-\n", self->taken);
    headers->failed |= self->tag.failed;
}

/* Some stores ignore If-Match, or Range. */
static wk_error *check_answer(fetcher *self)
{
    const wk_reply *reply = &self->get.reply;
    wk_str tag = wk_buf_str(&reply->tag);
    if (!self->tag.len && wk_fits_header(tag))
        wk_buf_add_str(&self->tag, tag);
    if (wk_str_starts(tag, WK_STR("\"")) &&
        !wk_str_eq(unquoted(tag), unquoted(wk_buf_str(&self->tag))))
        return changed();
    self->position = 0;
    wk_str range = wk_buf_str(&reply->range);
    wk_str_cut(&range, ' ');
    if (reply->status == 206 &&
        (!wk_str_to_u64(wk_str_cut(&range, '-'), &self->position) || self->position > self->taken))
        return wk_errorf(WK_INTERNAL, "the store sent another part than was asked for");
    self->is_checked = true;
    return NULL;
}

static wk_error *take_new(wk_str bytes, void *get)
{
    fetcher *self = WK_CONTAINER_OF(get, fetcher, get);
    if (!self->is_checked)
        WK_TRY(check_answer(self));
    size_t known = (size_t)WK_MIN(self->taken - self->position, bytes.len);
    self->position += bytes.len;
    if (known == bytes.len)
        return NULL;
    WK_TRY(self->take((wk_str){bytes.ptr + known, bytes.len - known}, self->context));
    self->taken = self->position;
    self->get.has_advanced = true;
    return NULL;
}

wk_error *wk_bucket_fetch(wk_bucket *bucket, const wk_patience *patience, const char *key,
                          const char *tag, wk_byte_taker *take, void *context)
{
    fetcher self = {.get = {.patience = patience, .key = key, .prepare = prepare, .take = take_new},
                    .take = take,
                    .context = context};
    wk_buf_add_text(&self.tag, tag);
    wk_error *err = wk_bucket_get(bucket, &self.get);
    if (err && !err->is_static && (self.get.reply.status == 404 || self.get.reply.status == 412))
        err->code = WK_NOT_FOUND;
    wk_buf_fini(&self.tag);
    wk_reply_fini(&self.get.reply);
    return err;
}
