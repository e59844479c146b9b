whelk_backend(tensorflow LINKS whelk_entry)
# The engine is never closed, and what it keeps of an input is freed by a function of ours.
target_link_options(triton_tensorflow PRIVATE -Wl,-z,nodelete)
