"""Runs in the environment that has PyTorch, and tries many configs for one import of it.

It reads a JSON list of [file, config], and writes the error for each model's name.
"""

import json
import sys

from whelk_torch import exported, formats, script
from whelk_worker.errors import ContractError


def bind(file, config):
    found = formats.format_of(file)
    try:
        if found is formats.Format.SCRIPT:
            script.Script(config, script.load(config["name"], file, "cpu"))
        else:
            exported.Exported(config, exported.Archive(config["name"], file, found))
    except ContractError as error:
        return str(error)
    return "no error"


json.dump({config["name"]: bind(file, config) for file, config in json.load(sys.stdin)}, sys.stdout)
