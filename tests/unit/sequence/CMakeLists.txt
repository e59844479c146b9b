foreach(name roster state)
  whelk_unit_test(sequence/${name} SOURCES ../model/bare.c LINKS whelk_sequence)
endforeach()
