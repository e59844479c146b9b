whelk_library(whelk_config
  SOURCES
    # Any message
    hint.c json_read.c json_tree.c json_write.c message.c number.c source.c text_lexer.c
    text_read.c text_write.c
    # A model's config
    backend_choice.c config.c defaults.c instance_groups.c name_set.c rules.c rules_ensemble.c
    rules_sequence.c rules_tensors.c
  LINKS whelk_base whelk_proto deps::jansson m)
