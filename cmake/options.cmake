# What a builder may choose, and the compiler flags that follow from it.
option(WHELK_TESTS "Build the unit tests" ON)
option(WHELK_WERROR "Treat warnings as errors" OFF)
option(WHELK_HARDEN "Add the flags that make a memory error hard to exploit" ON)
set(WHELK_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1 -DNDEBUG")
set(CMAKE_C_FLAGS_DEBUG "-O1 -g1")

add_compile_definitions(_GNU_SOURCE WHELK_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
  -Wformat=2 -fno-plt -fno-semantic-interposition)
# The same answers as on x86-64, where char is signed and a * b + c is rounded twice.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_compile_options(-fsigned-char -ffp-contract=off)
endif()
# A request crosses many small functions in many files, so what ships is optimised as a whole.
# The objects also hold ordinary code, which is what the unit tests link.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_BUILD_TYPE STREQUAL "Release")
  add_compile_options(-flto -ffat-lto-objects)
  add_link_options(-flto=auto)
  set(WHELK_TEST_LINK_OPTIONS -fno-lto)
endif()
if(WHELK_WERROR)
  add_compile_options(-Werror)
endif()
if(WHELK_SANITIZE)
  add_compile_options(-fsanitize=${WHELK_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${WHELK_SANITIZE})
endif()
# Arenas and pools look for GCC's macro, which older Clang lacks.
if(WHELK_SANITIZE MATCHES "address" AND CMAKE_C_COMPILER_ID MATCHES "Clang")
  add_compile_definitions(__SANITIZE_ADDRESS__=1)
endif()
if(WHELK_HARDEN)
  include(${CMAKE_CURRENT_LIST_DIR}/hardening.cmake)
endif()
