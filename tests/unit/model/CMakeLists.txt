foreach(name request settings)
  whelk_unit_test(model/${name} SOURCES bare.c LINKS whelk_model)
endforeach()
whelk_unit_test(model/limiter LINKS whelk_model)
