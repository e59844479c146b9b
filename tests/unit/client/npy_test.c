/* Damaged .npy files. tests/e2e/test_infer_command.py holds whole ones against NumPy. */
#include "client/npy.h"
#include "support.h"

#define FILE_OF(length, dict, data) WK_STR("\x93NUMPY\x01\x00" length "\x00" dict data)

/* The tensor, if there is one, has exactly the elements of its shape. */
static bool reads(wk_str file)
{
    char *exact = malloc(file.len + !file.len); /* so that ASan sees a read beyond it */
    assert_non_null(exact);
    memcpy(exact, file.ptr, file.len);
    wk_arena arena = {0};
    wk_client_tensor tensor;
    wk_error *err = wk_npy_read((wk_str){exact, file.len}, &arena, &tensor);
    bool is_read = !err;
    uint64_t count = 0;
    if (is_read) {
        assert_true(wk_shape_elements(tensor.dims, tensor.rank, &count));
        for (wk_str element; tensor.type == WK_TYPE_BYTES && wk_bytes_next(&tensor.data, &element);)
            count--;
        assert_int_equal(tensor.data.len, count * wk_type_size(tensor.type));
        assert_true(tensor.type != WK_TYPE_BYTES || count == 0);
    }
    wk_error_free(err);
    wk_arena_fini(&arena);
    free(exact);
    return is_read;
}

static void any_cut_and_any_changed_byte(void **state)
{
    (void)state;
    const wk_str files[] = {
        FILE_OF("\x32", "{'descr':'>i2','fortran_order':True,'shape':(2,3)}", "aabbccddeeff"),
        FILE_OF("\x32", "{'descr':'<U1','fortran_order':True,'shape':(2,1)}", "a\0\0\0\0\0\0\0"),
    };
    for (size_t i = 0; i < WK_COUNT_OF(files); i++) {
        assert_true(reads(files[i]));
        for (size_t at = 0; at < files[i].len; at++) {
            assert_false(reads((wk_str){files[i].ptr, at}));
            char changed[128];
            memcpy(changed, files[i].ptr, files[i].len);
            for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
                changed[at] = (char)byte;
                reads((wk_str){changed, files[i].len});
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_cut_and_any_changed_byte)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
