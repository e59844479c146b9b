whelk_unit_test(json/read LINKS deps::jansson)
