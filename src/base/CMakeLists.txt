whelk_library(whelk_base
  SOURCES arena.c buf.c cpu.c error.c file.c heap.c pool.c proto_wire.c
    str.c suggest.c tensor.c thread.c
  LINKS Threads::Threads)
