/* shelf.h: a cache plug-in that keeps one value, in the program that opened it. */
#pragma once

#include "triton/core/tritoncache.h"

struct TRITONCACHE_Cache {
    char config[128];
    char key[64];
    char bytes[512];
    size_t size;
    int finalized;
    bool is_down;       /* every call fails */
    bool mixes_up_keys; /* any key finds the value */
    size_t shortfall;   /* it offers this many bytes too few for an insertion */
};

extern __attribute__((visibility("default"))) TRITONCACHE_Cache shelf;
