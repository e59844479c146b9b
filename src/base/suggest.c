/* suggest.c: edit distance that ignores case and counts swapped neighbours as one edit. */
#include "base/suggest.h"

#define MAX_COMPARED ((size_t)64)

static bool same(char a, char b)
{
    return wk_str_eq_nocase((wk_str){&a, 1}, (wk_str){&b, 1});
}

static size_t edit_distance(wk_str a, wk_str b)
{
    uint8_t edits[MAX_COMPARED + 1][MAX_COMPARED + 1];
    a.len = WK_MIN(a.len, MAX_COMPARED);
    b.len = WK_MIN(b.len, MAX_COMPARED);
    for (size_t i = 0; i <= a.len; i++) {
        for (size_t j = 0; j <= b.len; j++) {
            int best = (int)(i + j);
            if (i && j) {
                best = WK_MIN(edits[i - 1][j], edits[i][j - 1]) + 1;
                best = WK_MIN(best, edits[i - 1][j - 1] + !same(a.ptr[i - 1], b.ptr[j - 1]));
            }
            if (i > 1 && j > 1 && same(a.ptr[i - 1], b.ptr[j - 2]) &&
                same(a.ptr[i - 2], b.ptr[j - 1]))
                best = WK_MIN(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = (uint8_t)best;
        }
    }
    return edits[a.len][b.len];
}

void wk_suggestion_offer(wk_suggestion *suggestion, const char *valid)
{
    size_t distance = edit_distance(suggestion->wrong, wk_str_of(valid));
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = valid;
        suggestion->distance = distance;
    }
}

const char *wk_suggestion_likely(const wk_suggestion *suggestion)
{
    return suggestion->distance <= 1 + suggestion->wrong.len / 3 ? suggestion->nearest : NULL;
}
