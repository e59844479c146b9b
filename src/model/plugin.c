/* plugin.c: see plugin.h. */
#include "model/plugin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A plug-in takes the API's symbols from the global scope. A program that opened this library with
 * RTLD_LOCAL has not put them there. */
static void publish_api(void)
{
    static const char landmark = 0;
    Dl_info self;
    void *library = dladdr(&landmark, &self)
                        ? dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL)
                        : NULL;
    if (library)
        dlclose(library);
}

/* Where the last segment ends. 0 if the headers cannot be read, which dlopen then reports. */
static uint64_t mapped_size(int fd)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof segment)
        return 0;
    uint64_t size = 0;
    for (size_t i = 0; i < header.e_phnum; i++) {
        off_t place = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(fd, &segment, sizeof segment, place) != sizeof segment)
            return 0;
        if (segment.p_type == PT_LOAD)
            size = WK_MAX(size, segment.p_offset + segment.p_filesz);
    }
    return size;
}

/* dlopen maps a file that is cut short all the same, and the process then dies of SIGBUS. */
static wk_error *check_whole(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return NULL; /* dlopen says why */
    uint64_t needed = mapped_size(fd);
    struct stat status;
    bool is_short = fstat(fd, &status) == 0 && (uint64_t)status.st_size < needed;
    close(fd);
    if (!is_short)
        return NULL;
    return wk_errorf(WK_NOT_FOUND,
                     "unable to load shared library: %s is cut short: it has %lld bytes, and needs "
                     "at least %llu. Let its copy finish, or copy it again",
                     path, (long long)status.st_size, (unsigned long long)needed);
}

wk_error *wk_plugin_open(const char *path, void **library)
{
    *library = NULL;
    WK_TRY(check_whole(path));
    publish_api();
    *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return *library ? NULL
                    : wk_errorf(WK_NOT_FOUND, "unable to load shared library: %s", dlerror());
}

size_t wk_plugin_bind(void *library, const wk_entry_point *points, size_t count, void *target,
                      const char **missing)
{
    size_t found = 0;
    for (size_t i = count; i-- > 0;) {
        void *function = dlsym(library, points[i].symbol);
        memcpy((char *)target + points[i].offset, &function, sizeof function);
        found += function != NULL;
        if (!function && missing)
            *missing = points[i].symbol;
    }
    return found;
}
