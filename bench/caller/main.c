/* main.c: calls add_sub in a loop, checks every answer, and prints the nanoseconds for a call.
 *
 *   caller api|blocking MILLISECONDS REPOSITORY BACKENDS
 *   caller engine MILLISECONDS MODEL_FILE LIBRARY
 *
 * The same binary runs on Triton's library, if LD_LIBRARY_PATH leads there. */
#include "caller.h"

#include "base/clock.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

int32_t tensors[4][WIDTH];
const char *const names[4] = {"INPUT0", "INPUT1", "OUTPUT0", "OUTPUT1"};
const int64_t shape[2] = {1, WIDTH};

void fail(const char *message)
{
    (void)fprintf(stderr, "%s\n", message);
    _exit(EXIT_FAILURE);
}

static double time_calls(call_once *call, uint64_t duration_ns)
{
    uint64_t start_ns = wk_now_ns();
    for (int32_t count = 1;; count++) {
        for (int32_t i = 0; i < WIDTH; i++) {
            tensors[0][i] = count + i;
            tensors[1][i] = 3 * i;
        }
        call();
        for (int32_t i = 0; i < WIDTH; i++)
            if (tensors[2][i] != count + 4 * i || tensors[3][i] != count - 2 * i)
                fail("wrong answer");
        if (count % 256 == 0 && wk_now_ns() - start_ns >= duration_ns)
            return (double)(wk_now_ns() - start_ns) / count;
    }
}

int main(int argc, char **argv)
{
    if (argc != 5)
        fail("expected a mode, a time and two paths");
    call_once *call = strcmp(argv[1], "engine") == 0     ? through_the_engine(argv[3], argv[4])
                      : strcmp(argv[1], "blocking") == 0 ? through_whelk_infer(argv[3], argv[4])
                                                         : through_tritons_api(argv[3], argv[4]);
    uint64_t duration_ns = strtoull(argv[2], NULL, 10) * WK_MS;
    time_calls(call, duration_ns / 4);
    printf("%.1f\n", time_calls(call, duration_ns));
    (void)fflush(stdout);
    _exit(EXIT_SUCCESS); /* the server's threads are still there */
}
