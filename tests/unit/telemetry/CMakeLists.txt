foreach(name log metrics)
  whelk_unit_test(telemetry/${name} LINKS whelk_telemetry)
endforeach()
