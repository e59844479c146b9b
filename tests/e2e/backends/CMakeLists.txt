# Plug-ins for tests only. They stay out of backends/ and out of the install. NAME.c is the backend
# test-backends/NAME/libtriton_NAME.so, and NAME_agent.c the repository agent
# test-agents/NAME/libtritonrepoagent_NAME.so.
whelk_sources(sources)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  if(name MATCHES "^(.*)_agent$")
    set(target tritonrepoagent_${CMAKE_MATCH_1})
    set(folder test-agents/${CMAKE_MATCH_1})
  else()
    set(target triton_${name})
    set(folder test-backends/${name})
  endif()
  add_library(${target} MODULE ${source})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PRIVATE deps::jansson Threads::Threads)
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
endforeach()
