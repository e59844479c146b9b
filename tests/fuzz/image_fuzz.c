/* image_fuzz.c: a JPEG or PNG file, with its Exif, into a tensor. Where our own reader of plain PNG
 * files gives one, libpng must give the same.
 * An input is a byte of options and the file. A PNG's checksums are mended. */
#include "fuzz.h"
#include "image/image.h"
#include "image/png_plain.h"

#include <zlib.h>

#define PNG_SIGNATURE "\x89PNG\r\n\x1a\n"

static bool reads_plain, has_read_plain;

/* NOLINTBEGIN: the linker chooses these names. */
__typeof__(wk_png_read_plain) __real_wk_png_read_plain, __wrap_wk_png_read_plain;
wk_error *__wrap_wk_png_read_plain(wk_str chunks, uint32_t stored, bool drops_alpha,
                                   wk_resizer *out, bool *is_done)
{
    *is_done = false;
    wk_error *err =
        reads_plain ? __real_wk_png_read_plain(chunks, stored, drops_alpha, out, is_done) : NULL;
    has_read_plain = *is_done;
    return err;
}
/* NOLINTEND */

static void mend_checksums(char *file, size_t size)
{
    for (size_t at = sizeof PNG_SIGNATURE - 1; size - at >= WK_PNG_FRAME_SIZE;) {
        uint32_t length;
        memcpy(&length, file + at, sizeof length);
        length = __builtin_bswap32(length);
        if (length > size - at - WK_PNG_FRAME_SIZE)
            return;
        uint32_t sum = __builtin_bswap32((uint32_t)crc32(0, (Bytef *)file + at + 4, length + 4));
        at += length + WK_PNG_FRAME_SIZE;
        memcpy(file + at - sizeof sum, &sum, sizeof sum);
    }
}

/* Each takes long to make, beside a small picture. */
static const wk_image_recipe *recipe_for(unsigned options)
{
    static wk_image_recipe recipes[128];
    wk_image_recipe *recipe = &recipes[options % WK_COUNT_OF(recipes)];
    if (recipe->tensor_size)
        return recipe;
    wk_image_spec spec = {.width = options & 1 ? 19 : 4,
                          .height = options & 1 ? 11 : 5,
                          .channels = options & 2 ? 1 : 3,
                          .layout = options & 4 ? WK_IMAGE_NHWC : WK_IMAGE_NCHW,
                          .type = options & 8 ? WK_TYPE_UINT8 : WK_TYPE_FP32,
                          .filter = options & 16 ? WK_IMAGE_LINEAR : WK_IMAGE_ANTIALIAS,
                          .crops = options & 32,
                          .drops_alpha = options & 64,
                          .max_pixels = 128 * 128};
    fuzz_must(wk_image_scaling_find(WK_STR("NONE"), &spec.scaling));
    fuzz_must(wk_image_recipe_init(recipe, &spec));
    return recipe;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wk_str input = fuzz_input(data, size);
    const wk_image_recipe *recipe = recipe_for(fuzz_take_byte(&input));
    char *copy = fuzz_copy(input);
    char *ours = malloc(recipe->tensor_size);
    char *theirs = malloc(recipe->tensor_size);
    wk_str file = {copy, input.len};
    if (wk_str_starts(file, WK_STR(PNG_SIGNATURE)))
        mend_checksums(copy, file.len);
    reads_plain = true;
    has_read_plain = false;
    if (fuzz_accepts(wk_image_to_tensor(recipe, file, ours)) && has_read_plain) {
        reads_plain = false;
        fuzz_must(wk_image_to_tensor(recipe, file, theirs));
        fuzz_same(((wk_str){ours, recipe->tensor_size}), ((wk_str){theirs, recipe->tensor_size}));
    }
    free(theirs);
    free(ours);
    free(copy);
    return 0;
}
