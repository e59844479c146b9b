/* image.c: runs the steps from file to tensor, and does the last: one pass that turns the picture
 * upright, scales it and lays it out. */
#include "image/pixels.h"
#include "image/vector.h"

/* Where the upright picture's pixels lie among the stored samples. */
typedef struct {
    ptrdiff_t origin;
    ptrdiff_t right;
    ptrdiff_t down;
} pixel_walk;

static pixel_walk upright_walk(const wk_resizer *pixels)
{
    ptrdiff_t column_step = WK_PIXEL_SIZE;
    ptrdiff_t row_step = column_step * pixels->across.count;
    ptrdiff_t origin = 0;
    if (wk_orientation_from_right(pixels->orientation)) {
        origin += column_step * (pixels->across.count - 1);
        column_step = -column_step;
    }
    if (wk_orientation_from_bottom(pixels->orientation)) {
        origin += row_step * (pixels->down.count - 1);
        row_step = -row_step;
    }
    if (wk_orientation_transposes(pixels->orientation))
        return (pixel_walk){origin, row_step, column_step};
    return (pixel_walk){origin, column_step, row_step};
}

/* A grey picture has one sample for all the tensor's channels. */
static uint32_t source_of(const wk_image_spec *spec, const wk_resizer *pixels, uint32_t channel)
{
    if (pixels->channels == 1)
        return 0;
    return spec->bgr ? 2 - channel : channel;
}

/* The usual tensor from an upright picture, by arithmetic in place of the table. */
WK_KERNEL void write_floats(const wk_image_recipe *recipe, const wk_resizer *pixels, char *tensor)
{
    const wk_image_spec *spec = &recipe->spec;
    size_t count = (size_t)spec->width * spec->height;
    const wk_any_u32 *restrict in = (const wk_any_u32 *)pixels->pixels;
    wk_any_float *restrict out = (wk_any_float *)tensor;
    double factors[3];
    double addends[3];
    uint32_t shifts[3];
    for (uint32_t c = 0; c < 3; c++) {
        uint32_t channel = c < spec->channels ? c : 0;
        factors[c] = recipe->factors[channel];
        addends[c] = recipe->addends[channel];
        shifts[c] = 8 * source_of(spec, pixels, channel);
    }
    if (spec->layout == WK_IMAGE_NHWC && spec->channels == 3) {
        for (size_t i = 0; i < count; i++) {
            for (size_t c = 0; c < 3; c++)
                out[3 * i + c] = (float)((int)(in[i] >> shifts[c] & 255) * factors[c] + addends[c]);
        }
        return;
    }
    for (size_t c = 0; c < spec->channels && c < 3; c++, out += count) {
        for (size_t i = 0; i < count; i++)
            out[i] = (float)((int)(in[i] >> shifts[c] & 255) * factors[c] + addends[c]);
    }
}

WK_WIDE static void write_floats_wide(const wk_image_recipe *recipe, const wk_resizer *pixels,
                                      char *tensor)
{
    write_floats(recipe, pixels, tensor);
}

/* Inlined for each element size, which makes the copy one store. */
WK_KERNEL void write_elements(const wk_image_recipe *recipe, const wk_resizer *pixels, char *tensor,
                              size_t size)
{
    wk_image_spec spec = recipe->spec;
    pixel_walk walk = upright_walk(pixels);
    bool planar = spec.layout == WK_IMAGE_NCHW;
    size_t pixel_step = planar ? size : size * spec.channels;
    size_t channel_step = planar ? size * spec.width * spec.height : size;
    for (uint32_t c = 0; c < spec.channels; c++) {
        const uint8_t *in = pixels->pixels + walk.origin + source_of(&spec, pixels, c);
        char *out = tensor + c * channel_step;
        for (ptrdiff_t y = 0, written = 0; y < spec.height; y++) {
            for (ptrdiff_t x = 0; x < spec.width; x++, written++)
                memcpy(out + (size_t)written * pixel_step,
                       &recipe->elements[c][in[y * walk.down + x * walk.right]], size);
        }
    }
}

static void write_tensor(const wk_image_recipe *recipe, const wk_resizer *pixels, char *tensor)
{
    if (recipe->is_affine && pixels->orientation == WK_UPRIGHT) {
        if (pixels->is_wide)
            write_floats_wide(recipe, pixels, tensor);
        else
            write_floats(recipe, pixels, tensor);
        return;
    }
    switch (wk_type_size(recipe->spec.type)) {
    case 1:
        write_elements(recipe, pixels, tensor, 1);
        break;
    case 2:
        write_elements(recipe, pixels, tensor, 2);
        break;
    case 4:
        write_elements(recipe, pixels, tensor, 4);
        break;
    default:
        write_elements(recipe, pixels, tensor, 8);
    }
}

wk_error *wk_image_to_tensor(const wk_image_recipe *recipe, wk_str file, void *tensor)
{
    wk_resizer resizer = {0};
    wk_error *err = wk_pixels_decode(file, &recipe->spec, &resizer);
    if (!err)
        write_tensor(recipe, &resizer, tensor);
    wk_resizer_fini(&resizer);
    return err;
}
