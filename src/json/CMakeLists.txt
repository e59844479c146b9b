# Whatever links jansson gets these functions in place of jansson's own; see json.h.
whelk_library(whelk_json LINKS whelk_base deps::jansson)
target_compile_options(whelk_json PRIVATE -fno-lto)
set_property(TARGET deps::jansson APPEND PROPERTY INTERFACE_LINK_LIBRARIES $<LINK_ONLY:whelk_json>)
set_property(TARGET deps::jansson APPEND PROPERTY INTERFACE_LINK_OPTIONS
  LINKER:--wrap=json_loadb,--wrap=json_loads,--wrap=json_loadfd,--wrap=json_dumps)
