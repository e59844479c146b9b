#!/bin/sh
# Builds whelk, installs its engines and makes the model repository of walkthrough/README.md.
# Usage: fetch_models.sh [DIR]
set -eu
caller=$PWD
cd -- "$(dirname -- "$(readlink -f -- "$0")")/.."
exec "${PYTHON:-python3}" -m examples.walkthrough --relative-to="$caller" "$@"
