/* short.c: a whole program that embeds whelk. It adds two rows of numbers with a model.
 *
 *   short examples/in_process/models */
#include <whelk/whelk.h>

#include <stdio.h>
#include <stdlib.h>

static void check(TRITONSERVER_Error *error)
{
    if (!error)
        return;
    fprintf(stderr, "error: %s\n", TRITONSERVER_ErrorMessage(error));
    TRITONSERVER_ErrorDelete(error);
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    TRITONSERVER_Server *server;
    check(WHELK_ServerOpen(&server, argc > 1 ? argv[1] : "models"));

    const int64_t shape[] = {1, 16};
    float a[16] = {1, 2, 3}, b[16] = {10, 20, 30}, sum[16];
    WHELK_Input inputs[] = {
        {"INPUT0", TRITONSERVER_TYPE_FP32, shape, 2, a, sizeof a, TRITONSERVER_MEMORY_CPU, 0},
        {"INPUT1", TRITONSERVER_TYPE_FP32, shape, 2, b, sizeof b, TRITONSERVER_MEMORY_CPU, 0},
    };
    WHELK_Output output = {.name = "OUTPUT0", .data = sum, .capacity = sizeof sum};
    check(WHELK_Infer(server, "add_sub", -1, inputs, 2, &output, 1));
    printf("%g %g %g\n", sum[0], sum[1], sum[2]);

    check(TRITONSERVER_ServerDelete(server));
    return EXIT_SUCCESS;
}
