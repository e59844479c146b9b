/* image.h: turns the bytes of a JPEG or PNG file into a model's input tensor.
 *
 * The picture is decoded to 8-bit RGB or grey, turned upright, resized, scaled, and laid out.
 * Colour profiles are not applied.
 * Nothing here keeps state: any number of threads may share one recipe. */
#pragma once

#include "base/error.h"
#include "base/tensor.h"

/* Above the 200 million of the largest phone cameras. */
#define WK_IMAGE_MAX_PIXELS (UINT64_C(1) << 28)

/* JPEG's own limit. */
#define WK_IMAGE_MAX_SIDE 65535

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

/* The same names as Triton 1.12's C++ code reads them: INCEPTION and VGG differ. */
WK_NODISCARD wk_error *wk_image_scaling_find_v1(wk_str name, const wk_image_scaling **out);

typedef enum {
    WK_IMAGE_ANTIALIAS, /* Pillow's bilinear filter, in which every pixel counts */
    WK_IMAGE_LINEAR,    /* OpenCV's, which blends the nearest 2x2 */
} wk_image_filter;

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
    /* Of a file. 0 means WK_IMAGE_MAX_PIXELS. Any other is for files from strangers, and also
     * bounds a picture's sides and the work that its scans may cost. */
    uint64_t max_pixels;
    wk_image_filter filter;
    bool crops;            /* keep the proportions and take the centre, rather than stretch */
    uint32_t shorter_side; /* of the picture before it is cropped; 0 for the least that will do */
    bool bgr;              /* the scaling's maps stay in the tensor's order */
    bool drops_alpha;      /* rather than blend transparent parts onto white */
    bool saturates;        /* an integer type rounds and clips after each step, as in OpenCV */
} wk_image_spec;

/* A checked spec. It owns nothing. */
typedef struct {
    wk_image_spec spec;
    size_t tensor_size;        /* bytes for one image */
    uint64_t elements[3][256]; /* by channel and sample; the low bytes are the tensor's element */
    /* Whether each element is the FP32 nearest to sample * factor + addend, which vectorises. */
    bool is_affine;
    double factors[3];
    double addends[3];
} wk_image_recipe;

/* Refuses a type that cannot hold the scaled values, unless it is an integer that saturates. */
WK_NODISCARD wk_error *wk_image_recipe_init(wk_image_recipe *recipe, const wk_image_spec *spec);

/* Writes recipe->tensor_size bytes to tensor, which need not be aligned; on failure, none.
 * A damaged or oversized file is WK_INVALID_ARG, and another image format WK_UNSUPPORTED. */
WK_NODISCARD wk_error *wk_image_to_tensor(const wk_image_recipe *recipe, wk_str file, void *tensor);
