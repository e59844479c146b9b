foreach(name channel dialect npy wire)
  whelk_unit_test(client/${name} LINKS whelk_client)
endforeach()
