/* recipe.h: what a model's tensors and parameters ask to be done with each image. */
#pragma once

#include "image/image.h"
#include "kit/signature.h"

/* Fails unless there is one input of files and one output of pictures. most_pixels is the server's
 * limit, which the model can only lower, or 0 if there is none. */
WK_NODISCARD wk_error *wk_preprocess_recipe(const wk_hosted_model *model,
                                            const wk_signature *signature, int most_pixels,
                                            wk_image_recipe *out);
