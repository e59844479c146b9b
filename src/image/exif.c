/* exif.c: finds the orientation in EXIF data. Only the first directory describes the picture;
 * the next one describes its thumbnail. */
#include "image/pixels.h"

enum {
    TIFF_MAGIC = 42,
    ENTRY_SIZE = 12,
    TAG_ORIENTATION = 0x0112,
    TYPE_SHORT = 3,
    TYPE_LONG = 4
};

/* 0 if the number lies outside the data. */
static uint32_t number_at(wk_str tiff, uint64_t offset, unsigned size)
{
    if (offset + size > tiff.len)
        return 0;
    bool big_endian = tiff.ptr[0] == 'M';
    uint32_t value = 0;
    for (unsigned i = 0; i < size; i++)
        value = value << 8 | (uint8_t)tiff.ptr[offset + (big_endian ? i : size - 1 - i)];
    return value;
}

unsigned wk_exif_orientation(wk_str tiff)
{
    if (number_at(tiff, 2, 2) != TIFF_MAGIC)
        return WK_UPRIGHT;
    uint64_t directory = number_at(tiff, 4, 4);
    uint32_t count = number_at(tiff, directory, 2);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t entry = directory + 2 + i * ENTRY_SIZE;
        uint32_t type = number_at(tiff, entry + 2, 2);
        if (number_at(tiff, entry, 2) != TAG_ORIENTATION ||
            (type != TYPE_SHORT && type != TYPE_LONG))
            continue;
        uint32_t value = number_at(tiff, entry + 8, type == TYPE_SHORT ? 2 : 4);
        return value >= 1 && value <= 8 ? value : WK_UPRIGHT;
    }
    return WK_UPRIGHT;
}
