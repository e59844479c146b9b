/* object.c: see object.h. Clients match on how each of these messages opens. */
#include "shm/object.h"

#include "base/str.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The objects of a Python backend, which no client may reach. */
#define RESERVED_PREFIX "triton_python_backend_shm_region_"

static wk_error *check_key(const char *region, const char *key)
{
    const char *name = key + strspn(key, "/");
    if (wk_str_starts(wk_str_of(name), WK_STR(RESERVED_PREFIX)))
        return wk_errorf(WK_INVALID_ARG,
                         "cannot register shared memory region '%s' with key '%s' as the key "
                         "contains the reserved prefix '" RESERVED_PREFIX "'",
                         region, key);
    if (!*name || strchr(name, '/'))
        return wk_errorf(WK_INVALID_ARG,
                         "cannot register shared memory region '%s' - invalid shm key '%s': a key "
                         "is a name for shm_open, such as '/images', and not a path",
                         region, key);
    return NULL;
}

static wk_error *cannot_open(const char *key, int failure)
{
    bool is_ours = failure == EMFILE || failure == ENFILE || failure == ENOMEM;
    wk_error *err =
        wk_errorf(is_ours ? WK_UNAVAILABLE : WK_INVALID_ARG,
                  "Unable to open shared memory region: '%s': %s", key, strerror(failure));
    if (failure == ENOENT)
        return wk_error_append(err, "; create it first, in the /dev/shm that the server sees");
    if (failure == EACCES)
        return wk_error_append(err, "; the server's user must be able to read and write it");
    return err;
}

wk_error *wk_shm_object_open(const char *region, const char *key, wk_shm_object *out)
{
    WK_TRY(check_key(region, key));
    int file = shm_open(key, O_RDWR, 0);
    if (file < 0)
        return cannot_open(key, errno);
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(file);
        return wk_errorf(WK_INVALID_ARG,
                         "Invalid shared memory region: '%s' is not a shared-memory object", key);
    }
    *out = (wk_shm_object){.file = file, .device = status.st_dev, .inode = status.st_ino};
    return NULL;
}

uint64_t wk_shm_object_size(const wk_shm_object *object)
{
    struct stat status;
    return fstat(object->file, &status) == 0 ? (uint64_t)status.st_size : 0;
}
