# Only a wheel has it; see scripts/release.py.
add_executable(launcher main.c)
set_target_properties(launcher PROPERTIES INSTALL_RPATH "")
