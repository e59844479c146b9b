/* image.c: runs the steps from file to tensor, and does the last: one pass that turns the picture
 * upright, scales it and lays it out. */
#include "image/pixels.h"

/* Where the upright picture's pixels lie among the stored samples. */
typedef struct {
    ptrdiff_t origin;
    ptrdiff_t right;
    ptrdiff_t down;
} pixel_walk;

static pixel_walk upright_walk(const wk_pixels *pixels)
{
    static const struct {
        bool from_right, from_bottom;
    } starts[] = {
        [1] = {false, false}, [2] = {true, false}, [3] = {true, true}, [4] = {false, true},
        [5] = {false, false}, [6] = {false, true}, [7] = {true, true}, [8] = {true, false},
    };
    ptrdiff_t column_step = pixels->channels;
    ptrdiff_t row_step = column_step * pixels->width;
    ptrdiff_t origin = 0;
    if (starts[pixels->orientation].from_right) {
        origin += column_step * (pixels->width - 1);
        column_step = -column_step;
    }
    if (starts[pixels->orientation].from_bottom) {
        origin += row_step * (pixels->height - 1);
        row_step = -row_step;
    }
    if (wk_orientation_transposes(pixels->orientation))
        return (pixel_walk){origin, row_step, column_step};
    return (pixel_walk){origin, column_step, row_step};
}

/* Inlined for each element size, which makes the copy one store. */
static inline __attribute__((always_inline)) void
write_elements(const wk_image_recipe *recipe, const wk_pixels *pixels, char *tensor, size_t size)
{
    wk_image_spec spec = recipe->spec;
    pixel_walk walk = upright_walk(pixels);
    bool planar = spec.layout == WK_IMAGE_NCHW;
    size_t pixel_step = planar ? size : size * spec.channels;
    size_t channel_step = planar ? size * spec.width * spec.height : size;
    for (uint32_t c = 0; c < spec.channels; c++) {
        const uint8_t *in = pixels->samples + walk.origin + c;
        char *out = tensor + c * channel_step;
        for (ptrdiff_t y = 0, written = 0; y < spec.height; y++) {
            for (ptrdiff_t x = 0; x < spec.width; x++, written++)
                memcpy(out + (size_t)written * pixel_step,
                       &recipe->elements[c][in[y * walk.down + x * walk.right]], size);
        }
    }
}

static void write_tensor(const wk_image_recipe *recipe, const wk_pixels *pixels, char *tensor)
{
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
    const wk_image_spec *spec = &recipe->spec;
    wk_pixels pixels = {0};
    wk_error *err = wk_pixels_decode(file, spec, &pixels);
    if (!err) {
        bool transposed = wk_orientation_transposes(pixels.orientation);
        err = wk_pixels_resize(&pixels, transposed ? spec->height : spec->width,
                               transposed ? spec->width : spec->height);
    }
    if (!err)
        write_tensor(recipe, &pixels, tensor);
    free(pixels.samples);
    return err;
}
