/* callers.c: whose allocation it is, by the file that the calling code was loaded from. */
#include "scarce.h"

#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <unwind.h>

typedef enum {
    FOREIGN,
    OURS,
    GO_BETWEEN, /* it allocates for its own caller */
    THIS_LIBRARY,
} owner;

/* The first that matches counts. The program itself has no name. */
static const struct {
    const char *prefix;
    owner owner;
} files[] = {
    {"libscarce.", THIS_LIBRARY},
    {"libc.so", GO_BETWEEN},
    {"libasan.", GO_BETWEEN},
    {"libtriton", OURS},
    {"libjansson.", OURS},
    {"libjpeg.", OURS},
    {"libnghttp2.", OURS},
    {"libpng", OURS},
    {"libprotobuf-c.", OURS},
    {"libuv.", OURS},
    {"libz.", OURS},
};

typedef struct {
    uintptr_t start;
    uintptr_t size;
    owner owner;
    unsigned epoch;
} segment;

static atomic_uint epoch;

void callers_forget_libraries(void)
{
    epoch++;
}

static owner owner_of_file(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    for (size_t i = 0; i < WK_COUNT_OF(files); i++)
        if (strncmp(name, files[i].prefix, strlen(files[i].prefix)) == 0)
            return files[i].owner;
    return *name ? FOREIGN : OURS;
}

/* Widens the segment, which comes as one address, if this file holds it. */
static int find_segment(struct dl_phdr_info *file, size_t info_size, void *data)
{
    (void)info_size;
    segment *found = data;
    for (size_t i = 0; i < file->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &file->dlpi_phdr[i];
        uintptr_t start = file->dlpi_addr + header->p_vaddr;
        if (header->p_type == PT_LOAD && found->start - start < header->p_memsz) {
            found->start = start;
            found->size = header->p_memsz;
            found->owner = owner_of_file(file->dlpi_name);
            return 1;
        }
    }
    return 0;
}

static owner owner_of(uintptr_t address)
{
    static _Thread_local segment last;
    if (address - last.start >= last.size || last.epoch != epoch) {
        last = (segment){.start = address, .epoch = epoch};
        dl_iterate_phdr(find_segment, &last);
    }
    return last.owner;
}

static _Unwind_Reason_Code pass_go_betweens(struct _Unwind_Context *frame, void *data)
{
    uintptr_t address = _Unwind_GetIP(frame);
    owner found = owner_of(address);
    if (found == OURS)
        *(uintptr_t *)data = address;
    return found == OURS || found == FOREIGN ? _URC_END_OF_STACK : _URC_NO_REASON;
}

uintptr_t caller_of_ours(void *address)
{
    owner found = owner_of((uintptr_t)address);
    uintptr_t caller = found == OURS ? (uintptr_t)address : 0;
    if (found == GO_BETWEEN)
        _Unwind_Backtrace(pass_go_betweens, &caller);
    return caller;
}

typedef struct {
    uint64_t *next;
    size_t room;
} listing;

static _Unwind_Reason_Code list_frame(struct _Unwind_Context *frame, void *data)
{
    listing *list = data;
    uintptr_t address = _Unwind_GetIP(frame);
    if (owner_of(address) != THIS_LIBRARY) {
        *list->next++ = address;
        list->room--;
    }
    return list->room ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void callers_list(uint64_t stack[STACK_DEPTH], size_t depth)
{
    memset(stack, 0, STACK_DEPTH * sizeof *stack);
    _Unwind_Backtrace(list_frame, &(listing){stack, WK_MIN(depth, STACK_DEPTH)});
}
