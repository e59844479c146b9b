/* objects.h: listings and downloads, as wk_storage describes them. */
#pragma once

#include "s3/bucket.h"

WK_NODISCARD wk_error *wk_bucket_list(wk_bucket *bucket, const wk_patience *patience,
                                      const char *prefix, wk_object_visitor *visit, void *context);
WK_NODISCARD wk_error *wk_bucket_list_uploads(wk_bucket *bucket, const wk_patience *patience,
                                              const char *prefix, wk_object_visitor *visit,
                                              void *context);
WK_NODISCARD wk_error *wk_bucket_fetch(wk_bucket *bucket, const wk_patience *patience,
                                       const char *key, const char *tag, wk_byte_taker *take,
                                       void *context);
