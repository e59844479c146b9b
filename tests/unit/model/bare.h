/* bare.h: models that have a config and ports, but no backend and no scheduler. */
#pragma once

#include "model/model.h"
#include "model/request.h"
#include "support.h"

/* For a group of tests. The teardown fails if a request, factory or response was not freed. */
int bare_setup(void **state);
int bare_teardown(void **state);

/* A model named "m.b", borrowed until the next call. */
wk_model *bare_model(const char *config_text);

wk_request *bare_request(wk_model *model);
