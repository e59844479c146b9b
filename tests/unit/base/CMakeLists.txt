whelk_unit_test(base/proto_wire LINKS whelk_base)
foreach(name containers memory siphash system text values)
  whelk_unit_test(base/${name} LINKS whelk_base)
endforeach()
