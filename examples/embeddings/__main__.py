"""Serves sentence embeddings, runs one search through them, and serves on until Ctrl-C."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from examples.embeddings import repository
from examples.quickstart import hub, serving
from scripts import process, pypi
from scripts.peers.triton import LOOPBACK, Ports
from scripts.shell import SetupError, say

QUESTION = "How do I make bread?"
REQUEST = {"inputs": [{"name": "text", "shape": [1, 1], "datatype": "BYTES", "data": ["Hello"]}]}


def curl_command(ports: Ports) -> list[str | Path]:
    url = f"{LOOPBACK}:{ports.http}/v2/models/embed/infer"
    return ["curl", "--noproxy", LOOPBACK, url, "-d", json.dumps(REQUEST)]


def serve(programs: Path, models: Path, python: Path, ports: Ports) -> None:
    # Python models run in the active environment.
    command: list[str | Path] = ["env", f"VIRTUAL_ENV={python.parent.parent}"]
    command += [programs / "whelk", "serve", models]
    with serving.server(command, ports, "embed"):
        search: list[str | Path] = [python, repository.HERE / "search.py", QUESTION]
        search.append(f"--url={LOOPBACK}:{ports.http}")
        serving.demonstrate("Searching six sentences", search)
        say("Try it yourself, in another terminal:")
        serving.show(curl_command(ports))


def main() -> int:
    parser = serving.new_parser("embeddings", __doc__, repository.CACHE, "files", "--port=9000")
    parser.add_argument("--no-serve", action="store_true", help="only make the repository")
    options = serving.parse_options(parser)
    process.interrupt_on_termination()
    try:
        models = repository.prepare(options.cache.resolve())
        say(f"The model repository is {models}")
        if not options.no_serve:
            python = pypi.environment("embeddings")
            ports = serving.choose_ports(options.port)
            serve(options.build.resolve() / "bin", models, python, ports)
    except hub.HubError as error:
        print(f"error: cannot fetch {repository.MINILM}: {error}", file=sys.stderr)
        print("The same command resumes the download. HF_ENDPOINT names a mirror.", file=sys.stderr)
        return 1
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        say("Stopped.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
