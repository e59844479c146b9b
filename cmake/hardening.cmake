# Flags that turn a memory error into a crash. Each is added only if the toolchain takes it, and if
# the builder's own CFLAGS and LDFLAGS say nothing on its subject.
include(CheckCSourceCompiles)
include(CheckLinkerFlag)
include(CheckPIESupported)

string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
set(own_flags " ${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${build_type}} ${CMAKE_EXE_LINKER_FLAGS} ")

# Adds the first of the choices that compiles without a warning. A choice may be several flags.
function(whelk_harden subject)
  if(own_flags MATCHES "${subject}")
    return()
  endif()
  foreach(choice ${ARGN})
    string(MAKE_C_IDENTIFIER "WHELK_HAS${choice}" works)
    set(CMAKE_REQUIRED_FLAGS "-O1 -Werror ${choice}")
    check_c_source_compiles("#include <stdio.h>
      int main(void) { char line[9]; return !fgets(line, sizeof line, stdin); }" ${works})
    if(${works})
      add_compile_options("SHELL:${choice}")
      return()
    endif()
  endforeach()
endfunction()

function(whelk_harden_link subject keyword)
  if(NOT own_flags MATCHES "-z[, ]?(${subject})")
    check_linker_flag(C LINKER:-z,${keyword} WHELK_HAS_z_${keyword})
    if(WHELK_HAS_z_${keyword})
      add_link_options(LINKER:-z,${keyword})
    endif()
  endif()
endfunction()

# It needs the optimiser, and its checked functions hide accesses from a sanitizer. Some compilers
# define it themselves.
if(NOT WHELK_SANITIZE AND own_flags MATCHES " -O[^0]" AND NOT own_flags MATCHES " -fsanitize=")
  whelk_harden(_FORTIFY_SOURCE
    "-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3" "-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2")
endif()
whelk_harden(stack-protector -fstack-protector-strong)
whelk_harden(stack-clash-protection -fstack-clash-protection)
whelk_harden("cf-protection|branch-protection" -fcf-protection=full -mbranch-protection=standard)

whelk_harden_link("relro|norelro" relro)
whelk_harden_link("now|lazy" now)
whelk_harden_link("execstack|noexecstack" noexecstack)

# Without this CMake compiles a program as position-independent, but does not link it so.
if(NOT own_flags MATCHES "-no-pie|-static")
  check_pie_supported()
endif()
