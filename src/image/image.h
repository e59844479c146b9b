/* image.h: turns the bytes of a JPEG or PNG file into a model's input tensor.
 *
 * The picture is decoded to 8-bit RGB or grey, turned upright, stretched to the model's size
 * without cropping, scaled, and laid out. Transparent parts are blended onto white, as a viewer
 * shows them. Colour profiles are not applied.
 * Nothing here keeps state: any number of threads may share one recipe. */
#pragma once

#include "base/error.h"
#include "base/tensor.h"

/* Above the 200 million of the largest phone cameras. */
#define WK_IMAGE_MAX_PIXELS (UINT64_C(1) << 28)

/* wk_image_format_name needs no more of a file than this. */
#define WK_IMAGE_SIGNATURE_SIZE 64

/* "JPEG", "PNG", the name of a format that cannot be decoded, or NULL if this is no image. */
const char *wk_image_format_name(wk_str start);

/* A sample x of 0 to 255 becomes x / divisor - offset. */
typedef struct {
    double divisor;
    double offset;
} wk_image_map;

typedef struct {
    const char *name;
    wk_image_map rgb[3];
    wk_image_map grey;
} wk_image_scaling;

/* Ignores case. The error lists the names. *out is static. */
WK_NODISCARD wk_error *wk_image_scaling_find(wk_str name, const wk_image_scaling **out);

typedef enum {
    WK_IMAGE_NCHW,
    WK_IMAGE_NHWC,
} wk_image_layout;

typedef struct {
    uint32_t width;
    uint32_t height;
    uint32_t channels; /* 1 or 3 */
    wk_image_layout layout;
    wk_type type;
    const wk_image_scaling *scaling; /* borrowed only during wk_image_recipe_init */
    uint64_t max_pixels;             /* of a file; 0 means WK_IMAGE_MAX_PIXELS */
} wk_image_spec;

/* A checked spec. It owns nothing. */
typedef struct {
    wk_image_spec spec;
    size_t tensor_size;        /* bytes for one image */
    uint64_t elements[3][256]; /* by channel and sample; the low bytes are the tensor's element */
} wk_image_recipe;

/* Refuses a type that cannot hold the scaled values. */
WK_NODISCARD wk_error *wk_image_recipe_init(wk_image_recipe *recipe, const wk_image_spec *spec);

/* Writes recipe->tensor_size bytes to tensor, which need not be aligned; on failure, none.
 * A damaged or oversized file is WK_INVALID_ARG, and another image format WK_UNSUPPORTED. */
WK_NODISCARD wk_error *wk_image_to_tensor(const wk_image_recipe *recipe, wk_str file, void *tensor);
