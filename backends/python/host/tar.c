/* tar.c: an archive is a row of 512-byte blocks: a header, its data, and so on, and then a block of
 * zeros. What does not fit a header comes before it, as the data of a header of a special type. */
#include "python/host/tar.h"

#include "base/str.h"
#include "base/stub_file.h"

#include <inttypes.h>
#include <stdio.h>

#define BLOCK 512
#define MAX_EXTENSION_SIZE (1 << 20)

typedef struct {
    char name[100], mode[8], user[8], group[8], size[12], modified[12], checksum[8], type;
    char target[100], magic[6], version[2], owners[64], device[16], prefix[155], padding[12];
} header;
_Static_assert(sizeof(header) == BLOCK, "a header is one block");

/* What extensions have said of the next member. An empty name in the member is one not yet said. */
typedef struct {
    wk_tar_member *member;
    bool has_size;
    bool has_time;
    bool is_sparse;
} pending;

static wk_error *damaged(const wk_tar *tar, const char *what)
{
    return wk_errorf(WK_INVALID_ARG, "the archive is damaged: %s before byte %" PRIu64, what,
                     tar->offset);
}

static wk_error *cut_short(const wk_tar *tar)
{
    return wk_errorf(WK_INVALID_ARG, "the archive is cut short: it ends after %" PRIu64 " bytes",
                     tar->offset);
}

static wk_error *take(wk_tar *tar, void *bytes, size_t size)
{
    size_t filled = 0;
    WK_TRY(tar->input(tar->argument, bytes, size, &filled));
    tar->offset += filled;
    return filled == size ? NULL : cut_short(tar);
}

wk_error *wk_tar_read(wk_tar *tar, void *bytes, size_t size, size_t *filled)
{
    *filled = (size_t)WK_MIN(size, tar->unread);
    tar->unread -= *filled;
    return *filled ? take(tar, bytes, *filled) : NULL;
}

static wk_error *skip_to_header(wk_tar *tar)
{
    char unused[BLOCK];
    for (size_t filled = 1; filled;)
        WK_TRY(wk_tar_read(tar, unused, sizeof unused, &filled));
    return tar->offset % BLOCK ? take(tar, unused, BLOCK - tar->offset % BLOCK) : NULL;
}

/* Octal, or with the top bit set, GNU's base 256. */
static bool read_number(const char *field, size_t size, uint64_t *out)
{
    size_t at = 0;
    *out = 0;
    if ((unsigned char)field[0] == 0x80) {
        for (at = 1; at < size && *out >> 55 == 0; at++)
            *out = *out << 8 | (unsigned char)field[at];
        return at == size;
    }
    while (at < size && field[at] == ' ')
        at++;
    for (; at < size && field[at] >= '0' && field[at] <= '7'; at++)
        *out = *out << 3 | (uint64_t)(field[at] - '0');
    return at == size || field[at] == ' ' || field[at] == '\0';
}

static bool is_zeros(const header *head)
{
    static const header zeros;
    return memcmp(head, &zeros, BLOCK) == 0;
}

static bool has_right_checksum(const header *head)
{
    header blanked = *head;
    memset(blanked.checksum, ' ', sizeof blanked.checksum);
    uint64_t sum = 0;
    for (size_t i = 0; i < BLOCK; i++)
        sum += ((const unsigned char *)&blanked)[i];
    uint64_t stated = 0;
    return read_number(head->checksum, sizeof head->checksum, &stated) && stated == sum;
}

static wk_error *not_an_archive(const header *head)
{
    static const struct {
        const char *magic, *what;
    } kinds[] = {
        {"PK\3\4", "it is a zip file"},
        {"BZh", "it is compressed with bzip2"},
        {"\3757zXZ", "it is compressed with xz"},
        {"\x28\xb5\x2f\xfd", "it is compressed with zstd"},
        {"\177ELF", "it is a program"},
    };
    wk_str start = {head->name, sizeof head->name};
    const char *what =
        wk_is_lfs_pointer(start) ? "it is a Git LFS pointer" : "it has no tar header";
    for (size_t i = 0; i < WK_COUNT_OF(kinds); i++)
        if (wk_str_starts(start, wk_str_of(kinds[i].magic)))
            what = kinds[i].what;
    return wk_errorf(WK_INVALID_ARG, "expected a .tar.gz or .tar archive, but %s", what);
}

static wk_error *take_header(wk_tar *tar, header *head)
{
    WK_TRY(skip_to_header(tar));
    bool is_first = tar->offset == 0;
    size_t filled = 0;
    memset(head, 0, BLOCK);
    WK_TRY(tar->input(tar->argument, head, BLOCK, &filled));
    tar->offset += filled;
    bool is_sound = is_zeros(head) || has_right_checksum(head);
    if (is_first && !is_sound)
        return not_an_archive(head);
    if (filled < BLOCK)
        return cut_short(tar);
    return is_sound ? NULL : damaged(tar, "a header has the wrong checksum");
}

static wk_error *set_path(const wk_tar *tar, char *path, wk_str text)
{
    if (text.len >= PATH_MAX || memchr(text.ptr, '\0', text.len))
        return damaged(tar, "a name is too long or has a NUL");
    memcpy(path, text.ptr, text.len);
    path[text.len] = '\0';
    return NULL;
}

static wk_error *apply_attribute(const wk_tar *tar, wk_str key, wk_str value, pending *next)
{
    wk_tar_member *member = next->member;
    if (wk_str_eq(key, WK_STR("path")))
        return set_path(tar, member->name, value);
    if (wk_str_eq(key, WK_STR("linkpath")))
        return set_path(tar, member->target, value);
    if (wk_str_eq(key, WK_STR("size"))) {
        next->has_size = wk_str_to_u64(value, &member->size);
        return next->has_size ? NULL : damaged(tar, "a size is not a number");
    }
    if (wk_str_eq(key, WK_STR("mtime")))
        next->has_time = wk_str_to_u64(wk_str_cut(&value, '.'), &member->modified_s);
    next->is_sparse |= wk_str_starts(key, WK_STR("GNU.sparse."));
    return NULL;
}

/* Each of pax's records is "LENGTH KEY=VALUE\n", and LENGTH counts all of it. */
static wk_error *apply_attributes(const wk_tar *tar, wk_str rest, pending *next)
{
    while (rest.len) {
        wk_str after = rest;
        wk_str digits = wk_str_cut(&after, ' ');
        uint64_t length = 0;
        if (!wk_str_to_u64(digits, &length) || length > rest.len || length < digits.len + 2 ||
            rest.ptr[length - 1] != '\n')
            return damaged(tar, "a pax record is malformed");
        wk_str value = {after.ptr, length - digits.len - 2};
        wk_str key = wk_str_cut(&value, '=');
        WK_TRY(apply_attribute(tar, key, value, next));
        rest = (wk_str){rest.ptr + length, rest.len - length};
    }
    return NULL;
}

static wk_error *take_extension(wk_tar *tar, char type, uint64_t size, pending *next)
{
    if (size > MAX_EXTENSION_SIZE)
        return damaged(tar, "an extended header is larger than 1 MiB");
    char *text = wk_zalloc(size + 1);
    if (!text)
        return wk_error_no_memory();
    wk_error *err = take(tar, text, size);
    if (!err && type == 'x')
        err = apply_attributes(tar, (wk_str){text, size}, next);
    else if (!err)
        err =
            set_path(tar, type == 'L' ? next->member->name : next->member->target, wk_str_of(text));
    free(text);
    return err;
}

static void read_names(const header *head, wk_tar_member *member)
{
    /* GNU's format, whose magic ends in a space, has other things where the prefix would be. */
    bool has_prefix = memcmp(head->magic, "ustar", sizeof head->magic) == 0 && head->prefix[0];
    if (!member->name[0])
        snprintf(member->name, PATH_MAX, "%.*s%s%.*s", has_prefix ? (int)sizeof head->prefix : 0,
                 head->prefix, has_prefix ? "/" : "", (int)sizeof head->name, head->name);
    if (!member->target[0])
        snprintf(member->target, PATH_MAX, "%.*s", (int)sizeof head->target, head->target);
}

static wk_error *read_kind(char type, wk_tar_member *member)
{
    if (type == '0' || type == '\0' || type == '7')
        member->kind =
            wk_str_ends(wk_str_of(member->name), WK_STR("/")) ? WK_TAR_FOLDER : WK_TAR_FILE;
    else if (type == '1' || type == '2')
        member->kind = type == '1' ? WK_TAR_HARD_LINK : WK_TAR_SYMBOLIC_LINK;
    else if (type == '5')
        member->kind = WK_TAR_FOLDER;
    else
        return wk_errorf(WK_UNSUPPORTED, "the member '%.256s' is %s", member->name,
                         type == 'S' ? "a sparse file. Pack it without --sparse"
                                     : "not a file, a folder or a link");
    return NULL;
}

static wk_error *read_member(wk_tar *tar, const header *head, uint64_t size, const pending *next)
{
    wk_tar_member *member = next->member;
    uint64_t mode = 0;
    read_names(head, member);
    WK_TRY(read_kind(next->is_sparse ? (char)'S' : head->type, member));
    if (!read_number(head->mode, sizeof head->mode, &mode))
        return damaged(tar, "a mode is not a number");
    member->mode = (unsigned)(mode & 07777);
    /* One before 1970, say, is no reason to refuse an archive. */
    if (!next->has_time && !read_number(head->modified, sizeof head->modified, &member->modified_s))
        member->modified_s = 0;
    if (!next->has_size)
        member->size = size;
    if (member->kind != WK_TAR_FILE)
        member->size = 0;
    tar->unread = member->size;
    return NULL;
}

wk_error *wk_tar_next(wk_tar *tar, wk_tar_member *member)
{
    pending next = {.member = member};
    member->kind = WK_TAR_END;
    member->name[0] = member->target[0] = '\0';
    for (bool is_extended = false;;) {
        header head;
        uint64_t size = 0;
        WK_TRY(take_header(tar, &head));
        if (is_zeros(&head))
            return is_extended ? damaged(tar, "an extended header has no member") : NULL;
        if (!read_number(head.size, sizeof head.size, &size))
            return damaged(tar, "a size is not a number");
        if (head.type == 'x' || head.type == 'L' || head.type == 'K') {
            WK_TRY(take_extension(tar, head.type, size, &next));
            is_extended = true;
        } else if (head.type == 'g' || head.type == 'V') { /* remarks on the whole archive */
            tar->unread = size;
        } else {
            return read_member(tar, &head, size, &next);
        }
    }
}
