whelk_unit_test(caffe2/translate LINKS whelk_netdef)
