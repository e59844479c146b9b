/* main.c: the plug-in's one symbol. */
#include "s3/objects.h"

__attribute__((visibility("default"))) const wk_storage wk_storage_v1 = {
    .open = wk_bucket_open,
    .close = wk_bucket_close,
    .list = wk_bucket_list,
    .list_uploads = wk_bucket_list_uploads,
    .fetch = wk_bucket_fetch,
};
