"""`docker build` and `docker run` without an engine: a debootstrap root stands for the base image,
and each step adds a layer to an overlay on it. It needs root.

Everything is mounted in a namespace that ends with its command, so nothing is left to unmount.
"""

import dataclasses
import hashlib
import os
import re
import shlex
import shutil
import signal
import ssl
import subprocess
import tempfile
from pathlib import Path, PurePosixPath

from . import dockerfile
from .server import Server

BASE, SUITE = "debian:bookworm-slim", "bookworm"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
# How this machine reaches the packages. A RUN step gets these, and no layer keeps them.
LENT = re.compile(
    r"(?i:(https?|no)_proxy)|PIP_((EXTRA_)?INDEX_URL|DEFAULT_TIMEOUT)|CONDA_CHANNEL_ALIAS"
)
LENT_AUTHORITIES = "/run/authorities.pem"
# As in Debian's own image.
APT_KEEPS_NOTHING = """\
DPkg::Post-Invoke { "rm -f /var/cache/apt/archives/*.deb"; };
Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";
"""


def why_not():
    """Why no image can be built here, if none can."""
    if os.geteuid() != 0:
        return "replaying a Dockerfile needs root"
    if not shutil.which("debootstrap"):
        return "debootstrap is not installed"
    probe = subprocess.run(["unshare", "-mnpf", "true"], capture_output=True, check=False)
    if probe.returncode != 0 or "overlay" not in Path("/proc/filesystems").read_text():
        return "this machine gives no namespaces or no overlay file system"
    return None


def _script(commands):
    """Runs them in turn in namespaces of their own. The last becomes process 1."""
    *first, last = (shlex.join(map(str, command)) for command in commands)
    return ["unshare", "-mpf", "sh", "-ec", "\n".join([*first, f"exec {last}"])]


@dataclasses.dataclass(frozen=True)
class Image:
    layers: tuple  # folders, the lowest first
    env: dict
    workdir: str = "/"
    user: str = "0:0"
    ports: tuple = ()
    entrypoint: tuple = ()
    cmd: tuple = ()

    @property
    def megabytes(self):
        """Unpacked, with whatever a later layer hides."""
        done = subprocess.run(["du", "-scb", *self.layers], capture_output=True, check=True)
        return int(done.stdout.split()[-2]) / 1e6

    def mount(self, scratch):
        """The commands that show it at scratch/root. What is written goes to scratch/upper."""
        for name in ("upper", "work", "root"):
            (scratch / name).mkdir(parents=True)
        lower = ":".join(layer.name for layer in reversed(self.layers))
        options = f"lowerdir={lower},upperdir={scratch}/upper,workdir={scratch}/work"
        return [
            ["cd", self.layers[0].parent],
            ["mount", "-t", "overlay", "-o", options, "overlay", scratch / "root"],
        ]

    def command(
        self,
        scratch,
        words=(),
        *,
        volumes=None,
        user=None,
        entrypoint=None,
        read_only=False,
        tmpfs=None,
    ):
        """The command line of a container, with `docker run`'s options of those names.

        `volumes` maps a place in the container to a file or folder, which is read-only there.
        """
        root = scratch / "root"
        steps = [
            *self.mount(scratch),
            ["mount", "-t", "proc", "proc", root / "proc"],
            ["mount", "-t", "sysfs", "-o", "ro", "sysfs", root / "sys"],
            ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", root / "run"],
            ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", root / "dev"],
            ["mkdir", "-m", "1777", root / "dev/shm"],
            ["ln", "-s", "/proc/self/fd", root / "dev/fd"],
        ]
        shared = ["/etc/hosts", "/etc/resolv.conf", *(f"/dev/{name}" for name in DEVICES)]
        for place, source in ({name: name for name in shared} | (volumes or {})).items():
            target = f"{root}{place}"
            steps.append(
                ["mkdir", "-p", target] if os.path.isdir(source) else ["touch", "-a", target]
            )
            steps.append(["mount", "--bind", "-o", "ro", source, target])
        if tmpfs:
            steps.append(["mount", "-t", "tmpfs", "tmpfs", f"{root}{tmpfs}"])
        if read_only:
            steps.append(["mount", "-o", "remount,bind,ro", root])

        uid, gid = (user or self.user).split(":")
        passwd = next(p for layer in self.layers[::-1] if (p := layer / "etc/passwd").exists())
        homes = {row[2]: row[5] for row in (r.split(":") for r in passwd.read_text().splitlines())}
        env = {"HOME": homes.get(uid, "/")} | self.env
        enter = ["env", "-i", *(f"{name}={value}" for name, value in env.items())]
        enter += [shutil.which("unshare"), f"--root={root}", f"--wd={self.workdir}"]
        enter += [f"--setuid={uid}", f"--setgid={gid}", "--"]
        start = (
            [*self.entrypoint, *(words or self.cmd)]
            if entrypoint is None
            else [*entrypoint, *words]
        )
        return _script([*steps, [*enter, *start]])


class Container(Server):
    """A server in a container. Signals go to the container's process 1, as Docker's do."""

    def __init__(self, command, log_path):
        super().__init__(command, log_path, None, True)

    def send_signal(self, number):
        for first in self.children():
            os.kill(first, number)

    def stop(self):
        if self in Server.running:
            first = [os.pidfd_open(pid) for pid in self.children()]
            try:
                self.send_signal(signal.SIGTERM)
                super().stop()
            finally:
                for handle in first:
                    _end(handle)


def _end(handle):
    try:
        signal.pidfd_send_signal(handle, signal.SIGKILL)
    except ProcessLookupError:
        pass
    finally:
        os.close(handle)


class Builder:
    """Builds the Dockerfile of `root`. A layer in `folder` is named for all that went into it, so
    no step runs twice."""

    def __init__(self, root, folder):
        self._root, self._folder = root, folder
        self._stages = dockerfile.stages((root / "Dockerfile").read_text())
        self._context = dockerfile.context(root)

    def build(self, target):
        if target == BASE:
            return Image((self._layer([BASE], _bootstrap),), {"PATH": PATH}, cmd=("bash",))
        if target not in self._stages:
            raise dockerfile.UnknownError(f"no stage or known image is named {target}")
        image = self.build(self._stages[target].parent)
        for instruction, argument in self._stages[target].steps:
            image = dataclasses.replace(image, **self._changes(image, instruction, argument))
        return image

    def _changes(self, image, instruction, argument):
        if instruction == "RUN":
            return self._add(image, [argument], lambda scratch: _run(image, argument, scratch))
        if instruction == "COPY":
            return self._copy(image, *argument.split())
        if instruction == "WORKDIR":
            make = self._in_root(image, lambda root: [["mkdir", "-p", f"{root}{argument}"]])
            return self._add(image, [argument], make) | {"workdir": argument}
        if instruction == "ENV":
            text = re.sub(r"\$(\w+)", lambda name: image.env[name[1]], argument)
            return {"env": image.env | dict(pair.split("=") for pair in text.split())}
        if instruction == "EXPOSE":
            return {"ports": (*image.ports, *map(int, argument.split()))}
        if instruction == "ENTRYPOINT":  # which drops the CMD that came before
            return {"entrypoint": tuple(argument), "cmd": ()}
        return {"user": argument} if instruction == "USER" else {"cmd": tuple(argument)}

    def _layer(self, recipe, fill):
        layer = self._folder / hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]
        if not layer.exists():
            with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
                fill(Path(scratch))
                Path(scratch, "upper").rename(layer)
        return layer

    def _add(self, image, recipe, fill):
        state = [image.layers[-1].name, image.env, image.workdir, image.user]
        return {"layers": (*image.layers, self._layer([*state, *recipe], fill))}

    @staticmethod
    def _in_root(image, commands):
        return lambda scratch: subprocess.run(
            _script([*image.mount(scratch), *commands(scratch / "root")]), check=True
        )

    def _copy(self, image, *words):
        *option, source, destination = words
        place = PurePosixPath(image.workdir, destination)
        if option:
            other = self.build(option[0].removeprefix("--from="))

            def from_stage(root):
                view = root.parent / "other"
                copy = [
                    "cp",
                    "-a",
                    "--remove-destination",
                    f"{view}/root{source}/.",
                    f"{root}{place}",
                ]
                return [*other.mount(view), ["mkdir", "-p", f"{root}{place}"], copy]

            return self._add(
                image, [other.layers[-1].name, words], self._in_root(image, from_stage)
            )

        files = {}
        for file in self._context:
            if file == Path(source):
                files[file] = place / file.name if destination.endswith("/") else place
            elif file.is_relative_to(source):
                files[file] = place / file.relative_to(source)
        assert files, f"COPY {source}: the context has no such file"

        def from_context(root):
            staged = root.parent / "staged"
            for file, target in files.items():
                Path(f"{staged}{target}").parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(self._root / file, f"{staged}{target}", follow_symlinks=False)
            return [["cp", "-a", "--remove-destination", f"{staged}/.", root]]

        contents = [(str(target), _digest(self._root / file)) for file, target in files.items()]
        return self._add(image, contents, self._in_root(image, from_context))


def _digest(file):
    data = os.fsencode(file.readlink()) if file.is_symlink() else file.read_bytes()
    return file.lstat().st_mode, hashlib.sha256(data).hexdigest()


def _bootstrap(scratch):
    root = scratch / "upper"
    mirror = os.environ.get("WHELK_DEBIAN_MIRROR", "").split()
    subprocess.run(
        _script([["debootstrap", "--variant=minbase", SUITE, root, *mirror]]), check=True
    )
    for pattern in ("cache/apt/archives/*.deb", "cache/apt/*.bin", "lib/apt/lists/*_*"):
        for file in (root / "var").glob(pattern):
            file.unlink()
    (root / "etc/apt/apt.conf.d/keep-nothing").write_text(APT_KEEPS_NOTHING)
    for name in ("hostname", "hosts", "resolv.conf"):
        (root / "etc" / name).write_text("")


def _run(image, line, scratch):
    lent = {name: value for name, value in os.environ.items() if LENT.fullmatch(name)}
    volumes = {}
    if authorities := ssl.get_default_verify_paths().cafile:
        volumes[LENT_AUTHORITIES] = authorities
        lent |= dict.fromkeys(["SSL_CERT_FILE", "PIP_CERT"], LENT_AUTHORITIES)
    step = dataclasses.replace(image, env=lent | image.env)
    command = step.command(scratch, [line], volumes=volumes, entrypoint=["/bin/sh", "-c"])
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)
