/* keys.c: see keys.h. A reload swaps a pointer, and frees the old reading once every loop has left
 * the callback that it was in. */
#include "frontend/keys.h"

#include "base/file.h"
#include "frontend/key_file.h"

#include <stdatomic.h>

#define MAX_FILE_SIZE ((size_t)16 << 20)

struct wk_keys {
    const char *path;
    _Atomic(wk_key_file *) file; /* a reload releases it, and the loops acquire it */
};

static wk_error *read_file(const char *path, wk_key_file **out)
{
    wk_buf text = {0};
    wk_error *err = wk_file_read(path, MAX_FILE_SIZE, &text);
    if (!err)
        err = wk_error_wrap(wk_key_file_parse(wk_buf_str(&text), out), "'%s'", path);
    if (text.ptr)
        explicit_bzero(text.ptr, text.len);
    wk_buf_fini(&text);
    return wk_error_wrap(err, "--api-keys");
}

wk_error *wk_keys_new(const char *path, wk_keys **out)
{
    *out = NULL;
    wk_key_file *file = NULL;
    WK_TRY(read_file(path, &file));
    *out = malloc(sizeof **out);
    if (!*out) {
        wk_key_file_free(file);
        return wk_error_no_memory();
    }
    **out = (wk_keys){.path = path, .file = file};
    return NULL;
}

wk_error *wk_keys_reload(wk_keys *keys, wk_loops *loops)
{
    wk_key_file *file = NULL;
    WK_TRY(read_file(keys->path, &file));
    file = atomic_exchange_explicit(&keys->file, file, memory_order_acq_rel);
    wk_loops_await_callbacks(loops);
    wk_key_file_free(file);
    return NULL;
}

size_t wk_keys_count(const wk_keys *keys)
{
    return wk_key_file_count(atomic_load_explicit(&keys->file, memory_order_acquire));
}

wk_error *wk_keys_find(const wk_keys *keys, wk_str authorization, const wk_grant **out)
{
    wk_str key = authorization;
    if (!key.len || !wk_str_eq_nocase(wk_str_cut(&key, ' '), WK_STR("Bearer")))
        return wk_errorf(WK_UNAUTHENTICATED,
                         "this server needs an API key, in the header 'authorization: Bearer KEY'");
    *out =
        wk_key_file_find(atomic_load_explicit(&keys->file, memory_order_acquire), wk_str_trim(key));
    return *out ? NULL : wk_errorf(WK_UNAUTHENTICATED, "the API key is not one of this server's");
}

void wk_keys_free(wk_keys *keys)
{
    if (keys)
        wk_key_file_free(atomic_load_explicit(&keys->file, memory_order_acquire));
    free(keys);
}
