/* postprocess.c: from sums to scores, rounded where Treelite rounds for FP32 rows. */
#include "fil/predict.h"

#include <math.h>

static float sigmoid(const wk_forest_head *head, float margin)
{
    return 1 / (1 + expf(-head->sigmoid_alpha * margin));
}

static void softmax(float *scores, size_t count)
{
    float largest = scores[0];
    for (size_t i = 1; i < count; i++)
        largest = WK_MAX(scores[i], largest);
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        scores[i] = expf(scores[i] - largest);
        total += scores[i];
    }
    for (size_t i = 0; i < count; i++)
        scores[i] /= (float)total;
}

/* As in Treelite, a function of one value changes only a target's first class. */
static void transform(const wk_forest_head *head, float *scores, size_t count)
{
    switch ((wk_postprocessor)head->postprocessor) {
    case WK_POST_IDENTITY:
    case WK_POST_IDENTITY_MULTICLASS:
        break;
    case WK_POST_SIGNED_SQUARE:
        *scores = copysignf(*scores * *scores, *scores);
        break;
    case WK_POST_HINGE:
        *scores = *scores > 0 ? 1 : 0;
        break;
    case WK_POST_SIGMOID:
        *scores = sigmoid(head, *scores);
        break;
    case WK_POST_EXPONENTIAL:
        *scores = expf(*scores);
        break;
    case WK_POST_STANDARD_RATIO:
        *scores = exp2f(-*scores / head->ratio_c);
        break;
    case WK_POST_SOFTPLUS:
        *scores = log1pf(expf(*scores));
        break;
    case WK_POST_SOFTMAX:
        softmax(scores, count);
        break;
    case WK_POST_ONE_VERSUS_ALL:
        for (size_t i = 0; i < count; i++)
            scores[i] = sigmoid(head, scores[i]);
        break;
    }
}

void wk_forest_postprocess(const wk_forest *forest, float *scores)
{
    for (size_t target = 0; target < forest->head.target_count; target++) {
        size_t first = target * forest->head.max_classes;
        for (size_t i = first; i < first + forest->classes[target]; i++)
            scores[i] = (float)(scores[i] / forest->divisors[i] + forest->base_scores[i]);
        transform(&forest->head, scores + first, forest->classes[target]);
    }
}
