"""EXECUTION_ENV_PATH as an archive: the life of its unpacked copy, and what is refused."""

import gzip
import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness.live import Live
from harness.pyenvs import facts, virtualenv, witness
from harness.waiting import wait_until

UNPACKING = "Extracting Python execution env"
LONG = f"share/{'d' * 120}/{'é' * 60}"
NOISE = os.urandom(300_000)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = virtualenv(tmp_path_factory.mktemp("source") / "venv")
    (root / LONG).parent.mkdir(parents=True)
    (root / LONG).write_bytes(NOISE)
    os.utime(root / LONG, (1e9, 1e9))
    (root / LONG).chmod(0o6555)
    os.link(root / LONG, root / "twin")
    (root / "soft").symlink_to(LONG)
    return root


@pytest.fixture(scope="module")
def live(serve_module, tmp_path_factory):
    return Live.start(serve_module, tmp_path_factory.mktemp("live"))


def pack(source, archive, form=tarfile.PAX_FORMAT):
    with tarfile.open(archive, "w:gz" if archive.suffix == ".gz" else "w", format=form) as tar:
        tar.add(source, ".")
    return archive


def copies(live):
    return list(live.temporary.glob("whelk-env-*"))


def unload(live, name):
    live.unload(name)
    live.wait_for_states(name, {"1": "unloaded"})


def pack_with_gnu_tar(source, archive):
    subprocess.run(["tar", "--format=gnu", "-cf", archive, "-C", source, ".", "./twin"], check=True)
    return archive


@pytest.mark.parametrize(("name", "packer"), [("env.tar.gz", pack), ("env.tar", pack_with_gnu_tar)])
def test_an_archive_is_unpacked_faithfully(live, source, tmp_path, name, packer):
    model = witness("packed", f"$$TRITON_MODEL_DIRECTORY/{name}")
    model.files[name] = packer(source, tmp_path / name)
    live.put(model)
    live.load("packed")
    found = facts(live.server, "packed")
    root = Path(found["prefix"])
    assert [root.parent] == copies(live)
    assert root.parent.stat().st_mode & 0o777 == 0o700
    assert found["VIRTUAL_ENV"] == str(root)
    assert (root / "soft").readlink() == Path(LONG)
    assert (root / LONG).read_bytes() == NOISE
    assert (root / LONG).samefile(root / "twin")
    assert (root / LONG).stat().st_mtime == 1e9
    assert (root / LONG).stat().st_mode & 0o7100 == 0o100
    unload(live, "packed")
    assert not copies(live)


def test_one_copy_serves_all_until_the_archive_changes(live, source, tmp_path):
    archive = pack(source, tmp_path / "env.tar.gz")
    (tmp_path / "alias").symlink_to(archive)
    live.put(witness("a", archive, "instance_group { count: 2 }"), witness("b", tmp_path / "alias"))
    for connection in [live.begin("load", name) for name in "ab"]:
        assert connection.receive().status == 200
    first = facts(live.server, "a")["prefix"]
    assert facts(live.server, "b")["prefix"] == first
    assert live.server.log.count(f"{UNPACKING} {archive}") == 1

    os.utime(archive)
    live.put(witness("b", archive))
    live.load("b")
    second = facts(live.server, "b")["prefix"]
    assert second != first
    assert len(copies(live)) == 2
    unload(live, "a")
    wait_until(lambda: copies(live) == [Path(second).parent], "the first copy to go")
    unload(live, "b")
    assert not copies(live)


def test_the_next_server_removes_what_a_killed_one_left(serve, source, tmp_path):
    archive = pack(source, tmp_path / "env.tar")
    temporary = tmp_path / "temporary"
    bystander = temporary / "whelk-env-notes"
    bystander.mkdir(parents=True)
    variables = {"TMPDIR": temporary}
    alive, killed = (serve(witness(place=archive), variables=variables) for _ in range(2))
    kept, left = (Path(facts(server)["prefix"]).parent for server in (alive, killed))
    killed.process.kill()
    killed.wait()
    assert set(temporary.iterdir()) == {bystander, kept, left}
    serve(witness(), variables=variables)
    wait_until(lambda: set(temporary.iterdir()) == {bystander, kept}, "the sweep")
    alive.stop()
    assert set(temporary.iterdir()) == {bystander}


def member(name, kind=tarfile.REGTYPE, target=""):
    info = tarfile.TarInfo(str(name))
    info.type, info.linkname = kind, str(target)
    info.size = 3 if kind == tarfile.REGTYPE else 0
    return info


def archive_of(*members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as tar:
        for info in members:
            tar.addfile(info, io.BytesIO(b"new"))
    return stream.getvalue()


def refusal(live, content):
    model = witness("refused", "$$TRITON_MODEL_DIRECTORY/env.tar.gz")
    model.files["env.tar.gz"] = content
    live.put(model)
    message = live.try_load("refused").error
    assert "refused/env.tar.gz'" in message
    assert not copies(live)
    return message


def test_nothing_is_written_outside(live):
    outside = live.temporary / "outside"
    outside.mkdir()
    file = outside / "file"
    file.write_text("old")
    soft, hard = tarfile.SYMTYPE, tarfile.LNKTYPE
    door = member("door", soft, outside)
    through = "Cannot extract through symlink 'door'"
    harmless = "there is no bin/python3"
    cases = [
        ([member("a/../../../outside/file")], "Path contains '..'"),
        ([member(file)], "Path is absolute"),
        ([door, member("door/file")], through),
        ([door, member("./door//new", tarfile.DIRTYPE)], through),
        ([door, member("door", tarfile.DIRTYPE)], through),
        ([door, member("door/new", soft, "a")], through),
        ([door, member("a", hard, "door/file")], through),
        ([door, member("a", hard, "door"), member("a/file")], "through symlink 'a'"),
        ([member("a", hard, file)], f"its hard link to '{file}': Path is absolute"),
        ([member("a", hard, "../../outside/file")], "Path contains '..'"),
        ([member("a", soft, file), member("a")], harmless),
        ([member("a", soft, file), member("b", hard, "a"), member("b")], harmless),
        ([member(".", soft, outside), member("file")], "Path is empty"),
    ]
    for members, message in cases:
        assert message in refusal(live, archive_of(*members))
        assert list(outside.iterdir()) == [file]
        assert (file.read_text(), file.stat().st_nlink) == ("old", 1)


def test_a_bad_archive_is_named(live, source, tmp_path):
    whole = pack(source, tmp_path / "env.tar.gz").read_bytes()
    plain = gzip.decompress(whole)
    middle = len(whole) // 2
    cases = [
        (b"", "cut short"),
        (whole[:middle], "cut short"),
        (whole[:-4], "cut short"),
        (plain[:middle], "cut short"),
        (whole[:middle] + bytes(8) + whole[middle + 8 :], "damaged"),
        (whole[:-8] + bytes(4) + whole[-4:], "damaged"),
        (gzip.compress(b"text"), "it has no tar header"),
        (b"PK\3\4" + NOISE, "it is a zip file"),
        (archive_of(member("venv/bin/python3")), "Expected at the top of the archive"),
        (archive_of(member("pipe", tarfile.FIFOTYPE)), "'pipe' is not a file, a folder or a link"),
        (archive_of(member("d/" * 200 + "f")), "too deep"),
        (archive_of(member("a"), member("a/b")), "member 'a/b': Not a directory"),
    ]
    for content, message in cases:
        assert message in refusal(live, content)


def test_a_pipe_is_not_waited_for(live, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    live.put(witness("refused", tmp_path / "pipe"))
    assert "neither a folder nor a regular file" in live.try_load("refused").error


def test_a_missing_temporary_folder_is_named(serve, source, tmp_path):
    model = witness(place=pack(source, tmp_path / "env.tar"))
    log = serve.failing(model, variables={"TMPDIR": tmp_path / "absent"}).log
    assert f"cannot use '{tmp_path}/absent': No such file or directory. Set TMPDIR" in log


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("size=128k", "No space left on device. Make room, or set TMPDIR"),
        ("noexec", "it is mounted noexec. Set TMPDIR"),
    ],
)
def test_an_unfit_disk_is_named(serve, source, tmp_path, option, message):
    disk = tmp_path / "disk"
    disk.mkdir()
    mounting = 'mount -t tmpfs -o "$1" tmpfs "$2" && shift 2 && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounting, "sh", option, disk]
    if not shutil.which("unshare") or subprocess.call([*wrapper, "true"]) != 0:
        pytest.skip("this user cannot mount a small disk in a namespace")
    model = witness(place=pack(source, tmp_path / "env.tar"))
    assert message in serve.failing(model, variables={"TMPDIR": disk}, wrapper=wrapper).log
