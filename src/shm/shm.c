#include "shm/shm.h"

/* PLACEHOLDER */
#pragma GCC diagnostic ignored "-Wunused-parameter"
wk_error *wk_shm_new(bool allows_clients, wk_shm **out)
{
    *out = NULL;
    return NULL;
}
void wk_shm_free(wk_shm *shm)
{
}
wk_error *wk_shm_register(wk_shm *shm, wk_str name, wk_str key, uint64_t offset, uint64_t byte_size)
{
    return wk_errorf(WK_UNSUPPORTED, "not built");
}
void wk_shm_unregister(wk_shm *shm, wk_str name)
{
}
wk_error *wk_shm_status(wk_shm *shm, wk_str name, wk_buf *out)
{
    wk_buf_add_text(out, "[]");
    return NULL;
}
void wk_shm_catch_faults(void)
{
}
