# Each target sets up what it needs under .deps/, without root. The work is done in scripts/;
# `make help` lists the targets and variables, and docs/building.md explains them.
PYTHON ?= python3
TARGETS := build run embeddings movielens anomalies walkthrough test test-slow test-asan \
    test-tsan test-arm64 test-gpu coverage fuzz lint format bench instructions arm64 release install \
    clean distclean help

export DEPS JOBS PREFIX WERROR

.PHONY: $(TARGETS)
.NOTPARALLEL:
$(TARGETS):
	@exec $(PYTHON) -m scripts $@ $(ARGS)
