/* footprint.c: see footprint.h. */
#include "model/footprint.h"

#include "base/file.h"
#include "base/resident.h"
#include "model/model.h"
#include "model/spares.h"

#include <malloc.h>
#include <sys/stat.h>

#define MAX_DEPTH 8
#define LEAST_BYTES ((uint64_t)64 << 10) /* its own records, and its threads' stacks */

static atomic_uint under_way;
static _Atomic uint64_t changes;

// NOLINTNEXTLINE(misc-no-recursion): MAX_DEPTH bounds it
static uint64_t size_of(const char *path, int depth)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return 0;
    if (!S_ISDIR(status.st_mode))
        return (uint64_t)status.st_size;
    struct stat link;
    if (depth == MAX_DEPTH || (depth > 1 && lstat(path, &link) == 0 && S_ISLNK(link.st_mode)))
        return 0;
    wk_listing listing;
    wk_error_free(wk_folder_list(path, &listing));
    uint64_t total = 0;
    for (size_t i = 0; i < listing.count; i++) {
        char *member = wk_strf("%s/%s", path, listing.names[i]);
        total += member ? size_of(member, depth + 1) : 0;
        free(member);
    }
    wk_listing_fini(&listing);
    return total;
}

uint64_t wk_footprint_of_files(const char *path)
{
    return size_of(path, 0);
}

/* Before glibc 2.33 the figures have 32 bits, and so only a small difference is right. */
static int64_t heap_growth(int64_t before)
{
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd) - before;
#else
    struct mallinfo heap = mallinfo();
    return (int32_t)((uint32_t)heap.uordblks + (uint32_t)heap.hblkhd - (uint32_t)before);
#endif
}

void wk_weighing_begin(wk_weighing *weighing)
{
    wk_spares_trim();
    *weighing = (wk_weighing){.was_alone = under_way++ == 0, .changes = ++changes};
    weighing->heap_bytes = heap_growth(0);
    weighing->resident_bytes = (int64_t)wk_resident_bytes(0);
}

static uint64_t files_of(const wk_model *model)
{
    if (!model->is_single_file)
        return wk_footprint_of_files(model->version_folder);
    char *file = wk_strf("%s/%s", model->folder, wk_model_config(model)->default_model_filename);
    uint64_t size = file ? wk_footprint_of_files(file) : 0;
    free(file);
    return size;
}

void wk_weighing_end(const wk_weighing *weighing, wk_model *model)
{
    wk_spares_trim(); /* what a warm-up has left is not the model's */
    /* Each is too high for a reason of its own: the heap has room that was never touched, and the
     * resident size has the bodies of requests. */
    int64_t heap = heap_growth(weighing->heap_bytes);
    int64_t resident = (int64_t)wk_resident_bytes(0) - weighing->resident_bytes;
    bool was_alone = weighing->was_alone && changes == weighing->changes;
    under_way--;
    if (!model)
        return;
    uint64_t gained = was_alone ? (uint64_t)WK_MAX(WK_MIN(heap, resident), 0) : 0;
    uint64_t files = files_of(model);
    uint64_t known = gained + wk_stats_host_memory(&model->stats);
    model->memory_bytes = WK_MAX(WK_MAX(known, files), LEAST_BYTES);
    model->runtime->model_bytes += model->memory_bytes;
}

void wk_footprint_begin_release(void)
{
    under_way++;
    changes++;
}

void wk_footprint_end_release(bool trims)
{
    if (trims)
        malloc_trim(0);
    under_way--;
}
