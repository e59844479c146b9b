whelk_library(whelk_python_host LINKS whelk_kit deps::zlib)
# A call that a worker made to another model may end after the worker's own model is gone.
target_link_options(whelk_python_host INTERFACE -Wl,-z,nodelete)
