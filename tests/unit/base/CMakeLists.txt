whelk_unit_test(base/proto_wire LINKS whelk_base)
