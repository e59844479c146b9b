/* order_test.c: preserve_ordering. */
#include "model/bare.h"

#include "sched/order.h"

#include <ctype.h>

static wk_buf heard;

/* Notes the request's letter: a capital when final, and a dot after flags that came alone. */
static void note(wk_response *response, uint32_t flags, void *letter)
{
    wk_buf_add_char(&heard, flags ? toupper(*(char *)letter) : *(char *)letter);
    if (response)
        wk_response_free(response);
    else
        wk_buf_add_char(&heard, '.');
}

static void responses_wait_for_earlier_requests(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"ABC", "ABC"},
                                           {"CBA", "ABC"},
                                           {"cbaB.caCA", "aaAbB.ccC"},
                                           {"C.B.A.", "A.B.C."},
                                           {"bAbCB", "AbbBC"}};
    wk_model *model = bare_model("input { name: 'x' data_type: TYPE_INT8 dims: 1 } "
                                 "output { name: 'y' data_type: TYPE_INT8 dims: 1 }");
    char letters[] = "abc";
    wk_allocator allocator = {0};
    for (size_t i = 0; i < WK_COUNT_OF(cases); i++) {
        wk_order order;
        wk_order_init(&order);
        wk_factory *factories[3];
        for (size_t at = 0; at < WK_COUNT_OF(factories); at++) {
            wk_receiver receiver = {
                .allocator = &allocator, .complete = note, .complete_data = &letters[at]};
            factories[at] = wk_factory_new(model, &receiver, "");
            wk_order_enrol(&order, factories[at]);
            wk_factory_unref(factories[at]);
        }
        for (const char *sent = cases[i][0]; *sent; sent += sent[1] == '.' ? 2 : 1) {
            wk_factory *factory = factories[tolower(*sent) - 'a'];
            wk_response *response = NULL;
            if (sent[1] != '.')
                assert_ok(wk_response_new(factory, &response));
            wk_factory_send(factory, response,
                            isupper(*sent) ? TRITONSERVER_RESPONSE_COMPLETE_FINAL : 0);
        }
        assert_string_equal(wk_buf_text(&heard), cases[i][1]);
        wk_buf_fini(&heard);
        wk_order_fini(&order);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(responses_wait_for_earlier_requests),
    };
    return cmocka_run_group_tests(tests, bare_setup, bare_teardown);
}
