whelk_backend(nvtabular LINKS whelk_entry whelk_python_host m)
# Each operation rounds as NumPy's does.
target_compile_options(triton_nvtabular PRIVATE -ffp-contract=off)
whelk_python_files(nvtabular whelk_nvtabular)
configure_file(model.py ${PROJECT_BINARY_DIR}/backends/nvtabular/model.py COPYONLY)
install(FILES model.py DESTINATION backends/nvtabular)
