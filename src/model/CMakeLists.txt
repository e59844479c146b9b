whelk_library(whelk_model
  SOURCES alarm.c backend.c backend_search.c document.c host_policy.c instance.c labels.c load.c
    model.c options.c parameter.c port.c request.c response.c runtime.c stats.c unused.c
    validate.c
  LINKS whelk_config whelk_telemetry ${CMAKE_DL_LIBS})
