foreach(name channel dialect wire)
  whelk_unit_test(client/${name} LINKS whelk_client)
endforeach()
