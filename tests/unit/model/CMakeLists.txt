foreach(name request settings)
  whelk_unit_test(model/${name} SOURCES bare.c LINKS whelk_model)
endforeach()
