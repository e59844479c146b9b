"""Builds whelk, installs its engines, and makes the repository of Triton 1.12's walk-through."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from pathlib import Path

from examples.quickstart import demos, hub
from examples.walkthrough import repository
from scripts import build, engines, process, pypi
from scripts.shell import SetupError, say

DEFAULT_FOLDER = repository.HERE / "model_repository"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="fetch_models.sh",
        description=__doc__,
        epilog="Example: examples/fetch_models.sh models",
    )
    add = parser.add_argument
    add(
        "folder",
        nargs="?",
        type=Path,
        default=DEFAULT_FOLDER,
        metavar="DIR",
        help="the repository (default: examples/walkthrough/model_repository)",
    )
    add("--build", type=Path, metavar="DIR", help="a finished build (default: make build/)")
    add("--cache", type=Path, metavar="DIR", default=demos.CACHE, help="where downloads are kept")
    add("--relative-to", type=Path, default=Path(), help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in ("folder", "build", "cache"):
        if getattr(options, name):
            setattr(options, name, (options.relative_to / getattr(options, name)).resolve())
    return options


def check_folder(folder: Path) -> None:
    """Before the long steps."""
    existing = next(place for place in (folder, *folder.parents) if place.exists())
    if not existing.is_dir():
        raise SetupError(f"cannot make the repository in {folder}: {existing} is not a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise SetupError(f"cannot make the repository in {folder}: you may not write to {existing}")


def prepare(options: argparse.Namespace) -> None:
    check_folder(options.folder)
    prefix = options.build or build.build()
    engines.install_tensorflow(prefix)
    python = pypi.environment("walkthrough")
    stand_ins = repository.make(options.folder, options.cache / "downloads")
    for name in stand_ins:
        say(f"{name} holds a ResNet-50, since the hub did not give its own weights.")
    programs = shlex.quote(f"{prefix / 'bin'}:{python.parent}")
    say("The repository is ready. README.md in this folder goes on from here:")
    print(f"""
    cd {shlex.quote(str(repository.HERE))}
    export PATH={programs}:"$PATH"
    trtserver --model-repository={shlex.quote(str(options.folder))}
""")


def main() -> int:
    options = parse_options()
    process.interrupt_on_termination()
    try:
        prepare(options)
    except hub.HubError as error:
        print(f"error: the Hugging Face hub cannot be reached ({error})", file=sys.stderr)
        return 1
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. The same command carries on from the last finished step.")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
