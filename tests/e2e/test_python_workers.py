"""Workers that end, hang or have children, and the server's own end."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from harness.live import Live
from harness.puppet import Puppet, is_running, kill, wait_for_end
from harness.waiting import wait_until

PID = "os.getpid()"
KILLED = "was ended by signal 9 (Killed)"
TWO = "instance_group { kind: KIND_CPU count: 2 }"
IMPATIENT = "--backend-config=python,stub-timeout-seconds=1"
FUNCTIONS = """
def forked(function):
    pid = os.fork()
    if not pid:
        function()
    return pid


def status_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def square(number):
    return number * number


def pooled(method):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return sum(pool.map(square, range(4)))


def pooled_calls():
    with multiprocessing.get_context("fork").Pool(3) as pool:
        return sum(pool.map(ask_other, range(9)))


def ask_other(number):
    return call_for("puppet", f"{number} + 1").exec().output_tensors()[0].as_numpy().item()


def stubborn():
    import signal

    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    stick("stubborn")


def shared_block(self):
    from multiprocessing import resource_tracker, shared_memory

    self.kept.append(shared_memory.SharedMemory(f"whelk-test-{os.getpid()}", True, 8))
    # The process that will remove it has started once it ignores SIGTERM.
    status = pathlib.Path(f"/proc/{resource_tracker._resource_tracker._pid}/status")
    until(lambda: int(status.read_text().split("SigIgn:")[1].split()[0], 16) >> 14 & 1)
    return os.getpid()


def ring(kind, count, length):
    import struct

    os.write(3, struct.pack("<IIQ", kind, count, length))
    until(lambda: False)
"""


@pytest.fixture(scope="module")
def live(serve_module, tmp_path_factory):
    variables = {"PYTHONDONTWRITEBYTECODE": None}
    return Live.start(serve_module, tmp_path_factory.mktemp("workers"), variables=variables)


def placed(live, folder, name="puppet", **options):
    puppet = Puppet(folder, name, functions=FUNCTIONS, **options)
    puppet.server = live.server
    live.put(puppet.model)
    return puppet


def loaded(live, folder, name="puppet", **options):
    puppet = placed(live, folder, name, **options)
    live.load(name)
    return puppet


def unload(live, name):
    live.unload(name)
    live.wait_for_states(name, {"1": "unloaded"})


@pytest.fixture(scope="module")
def steady(live, tmp_path_factory):
    """Its worker is never ended."""
    return loaded(live, tmp_path_factory.mktemp("steady"), "steady")


@pytest.fixture
def puppet(live, tmp_path):
    """One whose back-off has not begun."""
    yield loaded(live, tmp_path)
    unload(live, "puppet")


# Ends and restarts


def test_each_end_is_named_and_the_pauses_double(puppet):
    ends = {
        "os._exit(7)": "exited with status 7",
        "segfault()": "was ended by signal 11 (Segmentation fault)",
        "os.write(3, b'a stray print')": "sent a damaged message, and was killed",
    }
    logged = len(puppet.pauses)
    for expression, fate in ends.items():
        reply = puppet.ask(expression)
        assert reply.status == 500
        assert "Stub process 'puppet_0' is not healthy. The Python worker (/" in reply.error
        assert reply.error.endswith(fate)
    assert puppet.value("1") == 1
    assert list(puppet.counts) == [1, 3]
    assert puppet.pauses[logged:] == [0.1, 0.2, 0.4]
    line = puppet.place("ctypes.string_at").rpartition("(")[2].rstrip(")")
    assert f'/1/model.py", line {line} in segfault' in puppet.server.log


@pytest.mark.slow
def test_answers_that_make_no_sense_end_the_worker(puppet):
    for bell in ["0, 1, 1 << 60", "0, 1, 5", "8, 0, 0"]:
        assert puppet.ask(f"ring({bell})").error.endswith("sent a damaged message, and was killed")
    assert puppet.value("1") == 1


def test_only_the_batch_in_flight_fails(live, tmp_path):
    puppet = loaded(live, tmp_path, "batched", config="dynamic_batching {}")
    first = puppet.begin("hold('first')")
    puppet.reached("first")
    batch = [puppet.begin("hold('batch')") for _ in range(3)]
    puppet.server.wait_for_pending("batched", 3)
    puppet.release("first")
    pid = puppet.reached("batch")
    queued = [puppet.begin(str(number)) for number in range(2)]
    puppet.server.wait_for_pending("batched", 2)
    puppet.at("initialize", "hold('restart')")
    kill(pid)
    assert all(KILLED in one.receive().error for one in batch)
    assert not puppet.is_ready
    puppet.reached("restart")
    assert not puppet.is_ready
    puppet.release("restart")
    assert [one.receive().outputs()["OUT"] for one in (first, *queued)] == [[0], [0], [1]]
    assert puppet.is_ready
    assert list(puppet.counts) == [3, 3]


def test_an_idle_worker_is_restarted_unasked_also_if_that_fails_at_first(puppet):
    puppet.at("initialize", "hold('restart')")
    kill(puppet.value(PID))
    second = puppet.reached("restart")
    puppet.at("initialize", "fail()")
    kill(second)
    puppet.server.wait_for_log(r"cannot be restarted: Stub process 'puppet_0'.* signal 9")
    puppet.server.wait_for_log(r"'puppet' ended, and cannot be restarted: ValueError")
    wait_until(lambda: puppet.place() in puppet.ask("1").error, "the second failure")
    assert puppet.ask("1").status == 503
    assert not puppet.is_ready
    puppet.at("initialize", None)
    puppet.wait_until_ready()
    assert puppet.value("1") == 1


def test_another_instance_stands_in(live, tmp_path):
    puppet = loaded(live, tmp_path, "pair", config=TWO)
    held = puppet.begin("hold('doomed')")
    puppet.at("import", "stick('restart')")
    kill(puppet.reached("doomed"))
    assert KILLED in held.receive().error
    restarting = puppet.reached("restart")
    held = puppet.begin("hold('survivor')")
    survivor = puppet.reached("survivor")
    others = [puppet.begin(PID) for _ in range(6)]
    puppet.server.wait_for_pending("pair", 5)  # one is with the instance that has no worker
    puppet.release("survivor")
    assert held.receive().status == 200
    assert [one.receive().outputs()["OUT"] for one in others] == [[survivor]] * 6
    unload(live, "pair")
    assert not is_running(restarting)
    assert not is_running(survivor)


@pytest.mark.slow
def test_a_call_to_its_own_model_outlasts_the_other_instances_restart(live, tmp_path):
    puppet = loaded(live, tmp_path, "recursive", config=TWO)
    inner = "call_for('recursive', '7').exec().output_tensors()[0].as_numpy().item()"
    held = puppet.begin(f"hold('caller') or {inner}")
    puppet.reached("caller")
    puppet.at("initialize", "hold('restart')")
    assert puppet.ask("os._exit(0)").status == 500
    puppet.release("caller")
    puppet.reached("restart")
    puppet.release("restart")
    assert held.receive().outputs() == {"OUT": [7]}


@pytest.mark.slow
def test_a_stand_ins_call_gets_the_resources_of_the_instance_it_works_for(serve, tmp_path):
    live = Live.start(serve, tmp_path, flags=["--rate-limit=execution_count"])
    seat = 'rate_limiter { resources { name: "seat" count: 1 } }'
    caller = loaded(live, tmp_path, "caller", config=f"instance_group {{ count: 2 {seat} }}")
    loaded(live, tmp_path, "callee", config=f"instance_group {{ {seat} }}")
    caller.at("initialize", "stick('restart')")
    assert caller.ask("os._exit(0)").status == 500
    caller.reached("restart")
    inner = "call_for('callee', '7').exec().output_tensors()[0].as_numpy().item()"
    waiting = [caller.begin(inner) for _ in range(4)]
    assert [one.receive().outputs() for one in waiting] == [{"OUT": [7]}] * 4


@pytest.mark.slow
def test_a_worker_may_ask_for_the_load_that_takes_its_instance_away(live, tmp_path):
    puppet = loaded(live, tmp_path, "regrouped", config="instance_group { kind: KIND_CPU }")
    live.write("regrouped/config.pbtxt", puppet.model.config.replace("KIND_CPU", "KIND_MODEL"))
    loading = "lambda: hold('idle') or pb_utils.load_model('regrouped')"
    old = puppet.value(f"in_thread({loading}) or {PID}")
    puppet.release("idle")
    wait_for_end(old)
    assert puppet.value(PID) != old
    unload(live, "regrouped")


@pytest.mark.slow
def test_an_end_during_a_call_cancels_it(puppet, steady):
    pid = puppet.value(PID)
    inner = "mark('called') or until(request.is_cancelled) or mark('cancelled') or 0"
    held = puppet.begin(f"call_for('steady', {inner!r}).exec()")
    steady.reached("called")
    kill(pid)
    assert KILLED in held.receive().error
    steady.reached("cancelled")


@pytest.mark.slow
def test_an_end_during_the_load_fails_it(live, tmp_path):
    puppet = placed(live, tmp_path, "stillborn")
    puppet.at("initialize", "stick('loading')")
    loading = live.begin("load", "stillborn")
    kill(puppet.reached("loading"))
    assert KILLED in loading.receive().error


@pytest.mark.slow
def test_workers_that_hang_are_given_up(serve, tmp_path):
    live = Live.start(serve, tmp_path, flags=[IMPATIENT])
    names = ("executing", "restarting", "finalizing")
    executing, restarting, finalizing = (loaded(live, tmp_path, name) for name in names)
    with executing.begin("stick('execute')"):
        stuck = executing.reached("execute")
        live.unload("executing")
    finalizing.at("finalize", "stick('finalize')")
    live.unload("finalizing")
    restarting.at("initialize", "stick('restart')")
    assert restarting.ask("os._exit(0)").status == 500
    reply = restarting.ask("1")
    assert reply.status == 503
    assert "status 0, and its restart has taken more than 1 s (stub-timeout" in reply.error
    live.wait_for_states("finalizing", {"1": "unloaded"})
    assert not is_running(finalizing.reached("finalize"))
    assert "'finalizing_0' did not finalize in 1 s" in live.server.log
    live.wait_for_states("executing", {"1": "unloaded"})
    assert not is_running(stuck)
    assert "'executing_0' has delayed its unload for 1 s" in live.server.log
    pid = restarting.reached("restart")
    live.server.stop()
    assert not is_running(pid)


@pytest.mark.slow
def test_a_worker_that_hangs_after_its_final_response_is_given_up(serve, tmp_path):
    live = Live.start(serve, tmp_path, flags=[IMPATIENT])
    puppet = loaded(live, tmp_path)
    answering = "request.get_response_sender().send(answer(OUT=np.int64([7])), FINAL)"
    assert puppet.value(f"{answering} or stick('execute')") == 7
    stuck = puppet.reached("execute")
    unload(live, "puppet")
    assert not is_running(stuck)


# Children


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("subprocess.call(['sh', '-c', 'exit 4'])", 4),
        ("subprocess.call(['sh', '-c', 'kill $$'])", -signal.SIGTERM),
        ("len(subprocess.check_output(['ls', '/proc/self/fd'], close_fds=False).split())", 4),
        ("status_of(forked(lambda: os._exit(5)))", 5),
        ("status_of(forked(lambda: sys.exit(6)))", 6),
        ("len(vars(__import__('argparse').ArgumentParser().parse_args()))", 0),
        ("pooled('fork')", 14),
        ("pooled('spawn')", 14),
    ],
)
def test_a_model_may_have_children(live, steady, expression, expected):
    pid = steady.value(PID)
    assert steady.value(expression) == expected
    assert steady.value(PID) == pid
    assert not list(live.repository.rglob("__pycache__"))


def test_forked_children_call_other_models(steady, puppet):
    assert steady.value("ask_other(1)") == 2  # which leaves an idle line for them to inherit
    assert steady.value("pooled_calls()") == 45
    assert steady.value("ask_other(2)") == 3


def test_children_do_not_hide_an_end_or_outlive_it(puppet):
    orphans = [
        puppet.value("forked(stubborn)"),
        puppet.value("ctypes.PyDLL(None).fork() or stick('bare')"),  # which keeps the lines open
        puppet.value("subprocess.Popen(['sleep', '3600']).pid"),
    ]
    puppet.reached("stubborn")
    assert "exited with status 1" in puppet.ask("os._exit(1)").error
    for pid in orphans:
        wait_for_end(pid)


@pytest.mark.slow
def test_a_crash_leaves_no_files(live, puppet):
    pid = puppet.value("shared_block(self)")
    block = Path(f"/dev/shm/whelk-test-{pid}")
    assert block.exists()
    maps = Path(f"/proc/{pid}/maps").read_text().replace(str(block), "")
    assert "/memfd:whelk-python" in maps
    assert "/dev/shm" not in maps
    kill(pid)
    wait_until(lambda: not block.exists(), f"{block} to go")
    assert not list(live.temporary.iterdir())


# The server's end


def test_workers_die_with_a_killed_server(serve, tmp_path):
    live = Live.start(serve, tmp_path)
    puppet = loaded(live, tmp_path)
    child = puppet.value("forked(stubborn)")
    puppet.reached("stubborn")
    puppet.begin("stick('busy')")
    pid = puppet.reached("busy")
    live.server.process.kill()
    live.server.wait()
    wait_for_end(pid)
    wait_for_end(child)
    assert not list(live.temporary.iterdir())


def test_signals_to_every_process_let_requests_finish(serve, tmp_path):
    puppet = Puppet(tmp_path)
    server = puppet.server = serve(puppet.model, wrapper=["setsid"])
    puppet.at("finalize", "mark('finalize')")
    held = puppet.begin("hold('busy')")
    pid = puppet.reached("busy")
    os.killpg(server.process.pid, signal.SIGINT)  # as a terminal does
    os.kill(pid, signal.SIGTERM)  # as a service manager does
    server.wait_for_log("Signal received")
    puppet.release("busy")
    assert held.receive().outputs() == {"OUT": [0]}
    assert server.wait().status == 0
    assert puppet.reached("finalize") == pid
    assert not is_running(pid)


@pytest.mark.slow
def test_the_exit_timeout_ends_a_hung_execute(serve, tmp_path):
    puppet = Puppet(tmp_path)
    server = puppet.server = serve(puppet.model, flags=["--exit-timeout-secs=0"])
    puppet.begin("stick('busy')")
    pid = puppet.reached("busy")
    server.process.terminate()
    assert "Exit timeout expired" in server.wait().last_line
    wait_for_end(pid)


@pytest.mark.slow
def test_the_exit_timeout_ends_a_hung_load(serve, tmp_path):
    puppet = Puppet(tmp_path)
    puppet.at("initialize", "stick('loading')")
    server = serve.spawn(puppet.model, flags=["--exit-timeout-secs=0"])
    pid = puppet.reached("loading")
    server.process.terminate()
    assert "Exit timeout expired" in server.wait().last_line
    wait_for_end(pid)


@pytest.mark.slow
def test_sigterm_during_a_back_off(serve, tmp_path):
    puppet = Puppet(tmp_path)
    server = puppet.server = serve(puppet.model)
    (Path(server.log_path).parent / "models/puppet/1/model.py").unlink()
    puppet.ask("os._exit(0)")
    server.wait_for_log("cannot be restarted")
    server.stop()


# What is left


def count_children(server):
    """With zombies."""
    count = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            count += int(path.read_text().rpartition(")")[2].split()[1]) == server.process.pid
    return count


def usage(server):
    process = Path(f"/proc/{server.process.pid}")
    maps = (process / "maps").read_text()
    return {
        "children": count_children(server),
        "files": len(list((process / "fd").iterdir())),
        "lines": maps.count("memfd:whelk-python"),
        "threads": sum(
            (task / "comm").read_text().startswith("whelk-py")
            for task in (process / "task").iterdir()
        ),
    }


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_nothing_is_left_after_many_restarts_and_reloads(serve, tmp_path):
    live = Live.start(serve, tmp_path)
    puppet = placed(live, tmp_path, config=TWO)
    logging = "pb_utils.Logger.log_verbose('hello')"
    ends = [
        "os._exit(1)",
        "segfault()",
        f"{logging} or forked(lambda: stick('child')) and os.abort()",
    ]
    for number in range(12):
        live.load("puppet")
        assert puppet.ask(ends[number % 3]).status == 500
        puppet.wait_until_ready()
        live.write("puppet/1/round", str(number))
        live.load("puppet")
        assert puppet.value(f"{logging} or 1") == 1
        assert puppet.ask(ends[number % 2]).status == 500
        unload(live, "puppet")
        if not number:
            files = usage(live.server)["files"]
    wait_until(lambda: usage(live.server)["files"] <= files, "the files to close")
    assert usage(live.server) | {"files": 0} == {
        "children": 0,
        "files": 0,
        "lines": 0,
        "threads": 0,
    }
    assert not list(live.temporary.iterdir())
