foreach(name search subject tensors)
  whelk_unit_test(tune/${name} LINKS whelk_tune)
endforeach()
