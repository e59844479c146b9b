/* npy_read.c: a file is the magic, a version, a length, a Python dict of that length, and data. */
#include "client/npy.h"
#include "client/npy_format.h"
#include "config/source.h"

#include <inttypes.h>

#define UCS4_SIZE 4
#define MAX_STRINGS (INT32_MAX / sizeof(uint32_t)) /* empty ones take no room in the file */

typedef struct {
    wk_str descr;
    bool is_fortran;
    int64_t dims[WK_NPY_MAX_RANK];
    size_t rank;

    wk_type type;
    bool is_text; /* in UCS-4 */
    bool is_big_endian;
    size_t item_size;
    uint64_t count;
} header;

/* ---- The header ---- */

static bool take(wk_str *rest, const char *word)
{
    *rest = wk_str_trim(*rest);
    size_t length = strlen(word);
    if (!wk_str_starts(*rest, (wk_str){word, length}))
        return false;
    *rest = (wk_str){rest->ptr + length, rest->len - length};
    return true;
}

static bool take_string(wk_str *rest, wk_str *out)
{
    if (!take(rest, "'") && !take(rest, "\""))
        return false;
    *out = wk_str_cut(rest, rest->ptr[-1]);
    return true;
}

static bool take_shape(wk_str *rest, header *h)
{
    if (!take(rest, "("))
        return false;
    for (h->rank = 0; !take(rest, ")"); h->rank++) {
        size_t length = 0;
        while (length < rest->len && rest->ptr[length] >= '0' && rest->ptr[length] <= '9')
            length++;
        if (h->rank == WK_NPY_MAX_RANK ||
            !wk_str_to_i64((wk_str){rest->ptr, length}, &h->dims[h->rank]))
            return false;
        *rest = (wk_str){rest->ptr + length, rest->len - length};
        take(rest, "L"); /* Python 2's long */
        if (!take(rest, ",") && !wk_str_starts(*rest, WK_STR(")")))
            return false;
    }
    return true;
}

static wk_error *read_dict(wk_str text, header *h)
{
    wk_str rest = text;
    bool has_order = false;
    bool has_shape = false;
    bool valid = take(&rest, "{");
    while (valid && !take(&rest, "}")) {
        wk_str key;
        if (!take_string(&rest, &key) || !take(&rest, ":")) {
            valid = false;
        } else if (wk_str_eq(key, WK_STR("descr"))) {
            if (take(&rest, "["))
                return wk_errorf(WK_UNSUPPORTED, "it holds records, and a tensor has one type: "
                                                 "save each field as a file of its own");
            valid = take_string(&rest, &h->descr);
        } else if (wk_str_eq(key, WK_STR("fortran_order"))) {
            h->is_fortran = take(&rest, "True");
            valid = has_order = h->is_fortran || take(&rest, "False");
        } else {
            valid = has_shape = wk_str_eq(key, WK_STR("shape")) && take_shape(&rest, h);
        }
        valid = valid && (take(&rest, ",") || wk_str_starts(rest, WK_STR("}")));
    }
    if (valid && has_order && has_shape && h->descr.len && !wk_str_trim(rest).len)
        return NULL;
    return wk_errorf(WK_INVALID_ARG, "its header is damaged: %.*s", WK_STR_ARG(wk_str_trim(text)));
}

static wk_error *read_type(header *h)
{
    wk_str code = h->descr;
    h->is_big_endian = take(&code, ">");
    (void)(h->is_big_endian || take(&code, "<") || take(&code, "|") || take(&code, "="));
    for (h->type = WK_TYPE_BOOL; h->type < WK_TYPE_COUNT; h->type++) {
        h->item_size = wk_type_size(h->type);
        if (wk_npy_code(h->type) && wk_str_eq(code, wk_str_of(wk_npy_code(h->type))))
            return NULL;
    }
    if (take(&code, "O"))
        return wk_errorf(WK_UNSUPPORTED,
                         "it holds Python objects, as a pickle, and reading a pickle runs its "
                         "code. Save strings as array.astype(bytes) or array.astype(str)");
    uint64_t length;
    h->type = WK_TYPE_BYTES;
    h->is_text = take(&code, "U");
    if (!(h->is_text || take(&code, "S")) || !wk_str_to_u64(code, &length) ||
        length > UINT32_MAX / UCS4_SIZE)
        return wk_errorf(WK_UNSUPPORTED,
                         "no tensor has its dtype '%.*s'. Convert it with astype to bool, an "
                         "integer, float16, float32, float64, bytes or str",
                         WK_STR_ARG(h->descr));
    h->item_size = length * (h->is_text ? UCS4_SIZE : 1);
    return NULL;
}

static wk_error *not_npy(wk_str file)
{
    if (wk_str_starts(file, WK_STR("PK")))
        return wk_errorf(WK_INVALID_ARG, "it is an archive, as numpy.savez and torch.save write. "
                                         "Unzip a .npz, or save each array with numpy.save");
    if (wk_str_starts(file, WK_STR("\x80")))
        return wk_errorf(WK_UNSUPPORTED, "it is a pickle, and reading a pickle runs its code. Save "
                                         "the array with numpy.save");
    return wk_errorf(WK_INVALID_ARG, "it is %s; numpy.save writes one",
                     file.len ? "not a .npy file" : "empty, not a .npy file");
}

/* Leaves the data in *rest. */
static wk_error *read_header(wk_str *rest, header *h)
{
    size_t start = sizeof WK_NPY_MAGIC - 1 + 2;
    if (rest->len < start || !wk_str_starts(*rest, WK_STR(WK_NPY_MAGIC)))
        return not_npy(*rest);
    unsigned major = (uint8_t)rest->ptr[start - 2];
    unsigned minor = (uint8_t)rest->ptr[start - 1];
    if (major < 1 || major > 3 || minor)
        return wk_errorf(WK_UNSUPPORTED, "its format has version %u.%u; whelk reads 1.0 to 3.0",
                         major, minor);
    uint32_t length = 0;
    size_t length_size = major == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    memcpy(&length, rest->ptr + start, WK_MIN(length_size, rest->len - start));
    start += length_size;
    if (rest->len < start + length)
        return wk_errorf(WK_INVALID_ARG, "it is cut short, within its header");
    WK_TRY(read_dict((wk_str){rest->ptr + start, length}, h));
    *rest = (wk_str){rest->ptr + start + length, rest->len - start - length};
    return read_type(h);
}

static wk_error *check_size(header *h, size_t found)
{
    wk_shape_string shape = wk_shape_text(h->dims, h->rank);
    size_t size;
    if (!wk_shape_elements(h->dims, h->rank, &h->count) ||
        __builtin_mul_overflow(h->count, h->item_size, &size) ||
        (h->type == WK_TYPE_BYTES && h->count > MAX_STRINGS))
        return wk_errorf(WK_INVALID_ARG, "its shape %s has too many elements", shape.text);
    if (size == found)
        return NULL;
    return wk_errorf(WK_INVALID_ARG,
                     "it has %zu bytes of data, but '%.*s' of shape %s takes %zu: %s", found,
                     WK_STR_ARG(h->descr), shape.text, size,
                     found < size ? "it is cut short" : "keep one array to a file");
}

/* ---- The data ---- */

/* Where in the file's data the element is that comes at this index in C's order. */
static size_t offset_of(const header *h, uint64_t index)
{
    if (!h->is_fortran)
        return index * h->item_size;
    uint64_t place = 0;
    for (size_t axis = h->rank; axis-- > 0; index /= (uint64_t)h->dims[axis])
        place = place * (uint64_t)h->dims[axis] + index % (uint64_t)h->dims[axis];
    return place * h->item_size;
}

static void copy_number(char *to, const char *from, size_t size, bool is_big_endian)
{
    for (size_t i = 0; i < size; i++)
        to[i] = from[is_big_endian ? size - 1 - i : i];
}

static wk_error *read_numbers(const header *h, wk_str data, wk_arena *arena, wk_str *out)
{
    *out = data;
    if (!h->is_fortran && !h->is_big_endian)
        return NULL;
    char *copy = wk_arena_alloc(arena, data.len);
    if (!copy)
        return wk_error_no_memory();
    for (uint64_t i = 0; i < h->count; i++)
        copy_number(copy + i * h->item_size, data.ptr + offset_of(h, i), h->item_size,
                    h->is_big_endian);
    out->ptr = copy;
    return NULL;
}

static wk_error *add_string(const header *h, const char *item, uint64_t index, wk_buf *out)
{
    size_t size = h->item_size;
    while (size && !item[size - 1])
        size--;
    uint32_t length = 0;
    wk_buf_add(out, &length, sizeof length);
    size_t start = out->len;
    if (!h->is_text)
        wk_buf_add(out, item, size);
    for (size_t at = 0; h->is_text && at < size; at += UCS4_SIZE) {
        uint32_t c;
        copy_number((char *)&c, item + at, UCS4_SIZE, h->is_big_endian);
        if (c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff))
            return wk_errorf(WK_INVALID_ARG,
                             "element %" PRIu64 " holds U+%04" PRIX32 ", which UTF-8 cannot "
                             "carry. Save the strings as bytes",
                             index, c);
        wk_add_utf8(c, out);
    }
    if (out->failed)
        return wk_error_no_memory();
    length = (uint32_t)(out->len - start);
    memcpy(out->ptr + start - sizeof length, &length, sizeof length);
    return NULL;
}

static wk_error *read_strings(const header *h, wk_str data, wk_arena *arena, wk_str *out)
{
    wk_buf strings = {0};
    wk_error *err = NULL;
    for (uint64_t i = 0; i < h->count && !err; i++)
        err = add_string(h, data.ptr + offset_of(h, i), i, &strings);
    if (!err) {
        *out = (wk_str){wk_arena_copy(arena, strings.ptr, strings.len), strings.len};
        err = out->ptr ? NULL : wk_error_no_memory();
    }
    wk_buf_fini(&strings);
    return err;
}

wk_error *wk_npy_read(wk_str file, wk_arena *arena, wk_client_tensor *out)
{
    header h = {0};
    WK_TRY(read_header(&file, &h));
    WK_TRY(check_size(&h, file.len));
    out->type = h.type;
    out->rank = h.rank;
    out->dims = wk_arena_copy(arena, h.dims, h.rank * sizeof *h.dims);
    if (!out->dims)
        return wk_error_no_memory();
    return h.type == WK_TYPE_BYTES ? read_strings(&h, file, arena, &out->data)
                                   : read_numbers(&h, file, arena, &out->data);
}
