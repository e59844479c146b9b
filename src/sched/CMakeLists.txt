whelk_library(whelk_sched
  SOURCES batch.c batcher.c cost.c dispatcher.c order.c queue.c turn.c
  LINKS whelk_model)
