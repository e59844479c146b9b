"""The server runs this folder with a workflow's folder and a plan's key, and three open files.

The first holds part of the model's config. The second gets the plan, or else the third the reason.
"""

import json
import os
import sys

JOB, PLAN, REASON = 3, 4, 5


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _give_up(message: str, damaged: bool = False) -> int:
    text = message.encode(errors="backslashreplace").decode().replace("\0", "\\0")
    os.write(REASON, json.dumps({"message": text, "damaged": damaged}).encode())
    return 1


def _main() -> int:
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    sys.path.insert(0, os.path.dirname(folder))
    # pyarrow would import pandas if it could, and NumPy start a thread for each processor.
    sys.meta_path.insert(0, _NoPandas())
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    try:
        import pyarrow.parquet  # noqa: F401
    except ImportError as error:
        return _give_up(
            f"compiling the workflow needs pyarrow, which {sys.executable} cannot import ({error})."
            f" Install it with: {sys.executable} -m pip install pyarrow"
        )
    from whelk_nvtabular.compiler import compile_workflow
    from whelk_nvtabular.errors import DamagedError, UnsupportedError

    with open(JOB, "rb") as job, open(PLAN, "wb") as file:
        try:
            compile_workflow(sys.argv[1], json.load(job)).write(file, int(sys.argv[2], 16))
        except (DamagedError, UnsupportedError) as error:
            return _give_up(str(error), isinstance(error, DamagedError))
    return 0


sys.exit(_main())
