"""Starts a worker. The server runs this folder with the interpreter that the model asks for."""

import os
import sys


def _start() -> None:
    # The model's own modules must not be hidden by the worker's, whose names are as plain.
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    home = os.path.dirname(folder)
    sys.path.insert(0, home)
    from whelk_worker import process

    sys.path.append(sys.path.pop(0))
    process.run()


_start()
