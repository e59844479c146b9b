/* stamp.h: tells whether a model's files have changed, without reading them.
 *
 * A stamp is a hash of the files' paths, sizes, inodes and times, so an older file that is put back
 * counts as a change too. Hidden files and stray folders are left out. What cannot be read adds
 * its error instead; the load reports that. A remote model's comes from its listing. */
#pragma once

#include "repository/scan.h"

typedef struct {
    uint64_t whole;
    uint64_t shared;    /* what all versions may read: all but the configs and the versions */
    uint64_t newest_ns; /* the Unix time of the latest change to a file */
} wk_stamp;

wk_stamp wk_stamp_model(const wk_location *location);

/* All that one version of a local model may read. */
uint64_t wk_stamp_version(const wk_location *location, const wk_stamp *model, int64_t version);
