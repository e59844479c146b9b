"""Serves an image classifier, classifies one picture through it, and serves on until Ctrl-C."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from examples.quickstart import demos, hub, serving
from scripts import process
from scripts.peers.triton import LOOPBACK, Ports
from scripts.shell import SetupError, say


def choose_demo(cache: Path) -> demos.Demo:
    try:
        return demos.resnet(cache)
    except hub.HubError as error:
        say(f"The Hugging Face hub cannot be reached ({error}).")
        print("    Using a small model trained on the spot, in place of ResNet-50.", flush=True)
        return demos.digits(cache)


def curl_command(demo: demos.Demo, ports: Ports) -> list[str | Path]:
    proxied = any(os.environ.get(name) for name in ("http_proxy", "all_proxy", "ALL_PROXY"))
    direct = ["--noproxy", LOOPBACK] if proxied else []
    url = f"{LOOPBACK}:{ports.http}/v2/models/{demo.model}/infer"
    return ["curl", *direct, url, "-d", f"@{demo.folder / 'request.json'}"]


def serve(programs: Path, demo: demos.Demo, ports: Ports) -> None:
    command: list[str | Path] = [programs / "whelk", "serve", demo.folder / "models"]
    with serving.server(command, ports, demo.model):
        classify: list[str | Path] = [programs / "image_client", "-u", f"{LOOPBACK}:{ports.http}"]
        classify += ["-m", demo.model, "-s", "INCEPTION", "-c", "3", demo.image]
        serving.demonstrate(f"Classifying {demo.subject}", classify)
        say("Try it yourself, in another terminal:")
        serving.show(curl_command(demo, ports))


def main() -> int:
    parser = serving.new_parser("run", __doc__, demos.CACHE, "models", "--port=9000")
    options = serving.parse_options(parser)
    process.interrupt_on_termination()
    try:
        demo = choose_demo(options.cache.resolve())
        serve(options.build.resolve() / "bin", demo, serving.choose_ports(options.port))
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        say("Stopped.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
