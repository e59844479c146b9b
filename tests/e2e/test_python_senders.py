"""Response senders, cancellation, and what runs at the same time in Python models."""

import pytest

from harness import rpc
from harness.live import Live
from harness.puppet import ASYNC, Puppet, kill, numbers, wait_for_end
from harness.pymodels import DECOUPLED
from harness.waiting import wait_until

SENDER = "request.get_response_sender()"
FUNCTIONS = """
def pause_between(sender, name):
    send(sender, 1)
    hold(name)
    send(sender, 2, final=True)


def fail_between(sender, name):
    send(sender, 1)
    hold(name)
    fail()


def from_many_threads(sender):
    shares = [(sender, *range(first, first + 50)) for first in range(0, 400, 50)]
    threads = [threading.Thread(target=send, args=share) for share in shares]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    send(sender, final=True)


def await_cancel(asked, name):
    mark(name)
    until(asked.is_cancelled)
    mark(f"{name}-cancelled")
    return 0


def flood(sender, count):
    for number in range(count):
        sender.send(answer(OUT=np.full(1 << 17, number, np.int64)))
        if number == 8:
            mark("flooding")
    send(sender, final=True)


def refusal(function):
    try:
        function()
    except pb_utils.TritonModelException as error:
        return str(error)


def count_down(self, request, start):
    self.kept = self.kept or list(range(start + 1))
    send(request.get_response_sender(), self.kept.pop(), final=not self.kept)
    if self.kept:
        request.set_release_flags(pb_utils.TRITONSERVER_REQUEST_RELEASE_RESCHEDULE)


async def pause_softly(sender, name):
    send(sender, 1)
    await hold_softly(name)
    send(sender, 2, final=True)


async def fail_softly(sender, name):
    send(sender, 1)
    await hold_softly(name)
    fail()


async def call_both(sender, model, *expressions):
    calls = [call_for(model, expression).async_exec() for expression in expressions]
    await asyncio.gather(*calls)
    send(sender, final=True)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("senders")


@pytest.fixture(scope="module")
def live(serve_module, folder):
    return Live.start(serve_module, folder, flags=["--backend-config=python,thread-pool-size=1"])


def loaded(live, folder, name, **options):
    puppet = Puppet(folder, name, functions=FUNCTIONS, **options)
    puppet.server = live.server
    live.put(puppet.model)
    live.load(name)
    return puppet


@pytest.fixture(scope="module")
def decoupled(live, folder):
    return loaded(live, folder, "decoupled", config=DECOUPLED)


@pytest.fixture(scope="module")
def background(live, folder):
    return loaded(live, folder, "background", execute=ASYNC, config=DECOUPLED)


@pytest.fixture(scope="module")
def pair(live, folder):
    config = "dynamic_batching {} instance_group { kind: KIND_CPU count: 2 }"
    return loaded(live, folder, "pair", config=config)


def opened(puppet, expression):
    """A stream whose first response, 1, has come."""
    stream = rpc.Stream(puppet.server)
    stream.send(puppet.message(expression))
    assert numbers([stream.receive()]) == [1]
    return stream


def test_sending_in_execute(decoupled):
    assert decoupled.stream(f"send({SENDER}, 4, 5, 6, final=True)") == [4, 5, 6, None]


def test_sending_after_execute(decoupled):
    counts = decoupled.settled_counts()
    with opened(decoupled, f"in_thread(pause_between, {SENDER}, 'after')") as stream:
        assert decoupled.stream(f"send({SENDER}, 7, final=True)") == [7, None]
        decoupled.release("after")
        assert numbers(stream.finish()) == [2, None]
    decoupled.wait_for_counts(counts, 2, 0)


@pytest.mark.parametrize("call", ["from_many_threads(", "in_thread(from_many_threads, "])
def test_sending_from_many_threads(decoupled, call):
    *sent, last = decoupled.stream(f"{call}{SENDER})")
    assert last is None
    assert sorted(sent, key=lambda number: number // 50) == list(range(400))


@pytest.mark.parametrize("call", ["send(", "in_thread(send, "])
def test_a_dropped_sender_ends_its_request(decoupled, call):
    assert decoupled.stream(f"{call}{SENDER}, 3)") == [3, None]


def test_nothing_follows_the_final_flag(decoupled):
    late = f"refusal(lambda: send({SENDER}, 1))"
    assert decoupled.stream(f"send({SENDER}, final=True) or self.kept.append({late})") == [None]
    closed = "int('has been closed' in self.kept.pop())"
    assert decoupled.stream(f"send({SENDER}, {closed})") == [1, None]


@pytest.mark.parametrize(
    ("kind", "expression"),
    [
        ("decoupled", f"fail_between({SENDER}, 'NAME')"),
        ("decoupled", f"in_thread(fail_between, {SENDER}, 'NAME')"),
        ("background", f"fail_softly({SENDER}, 'NAME')"),
        ("background", f"asyncio.ensure_future(fail_softly({SENDER}, 'NAME')) and None"),
    ],
    ids=["execute", "thread", "coroutine", "task"],
)
def test_an_exception_ends_the_stream(kind, expression, request):
    puppet, name = request.getfixturevalue(kind), request.node.callspec.id
    counts, logged = puppet.settled_counts(), len(puppet.server.log)
    with opened(puppet, expression.replace("NAME", name)) as stream:
        puppet.release(name)
        (error,) = numbers(stream.finish())
    for text in (error, puppet.server.log[logged:]):
        assert "ValueError: told to fail" in text
        assert puppet.place() in text
    puppet.wait_for_counts(counts, 0, 1)


@pytest.mark.parametrize("kind", ["decoupled", "background"])
def test_a_decoupled_model_must_return_none(kind, request):
    (error,) = request.getfixturevalue(kind).stream("1")
    assert "the execute function must return None" in error


def test_coroutines_of_a_decoupled_model_run_together(background):
    with (
        opened(background, f"pause_softly({SENDER}, 'first')") as first,
        opened(background, f"pause_softly({SENDER}, 'second')") as second,
    ):
        background.release("second")
        assert numbers(second.finish()) == [2, None]
        background.release("first")
        assert numbers(first.finish()) == [2, None]


def test_thread_pool_size_bounds_the_calls_under_way(background, pair):
    calls = "\"hold('one')\", \"hold('two')\""
    with rpc.Stream(background.server) as stream:
        stream.send(background.message(f"call_both({SENDER}, 'pair', {calls})"))
        pair.reached("one")
        pair.release("two")
        counts = pair.counts
        assert pair.value("5") == 5  # on the instance that the second call would have had
        assert list(pair.counts - counts) == [1, 0]
        pair.release("one")
        assert numbers(stream.finish()) == [None]


def test_an_ordinary_model_answers_through_a_sender(pair):
    one = "answer(OUT=np.int64([8])), FINAL"
    assert pair.value(f"{SENDER}.send({one})") == 8
    assert pair.value(f"in_thread({SENDER}.send, {one})") == 8
    assert pair.value(f"in_thread(send, {SENDER}, 9)") == 9


def test_an_ordinary_model_that_raises_after_its_response(pair):
    counts = pair.settled_counts(2)
    replies = pair.stream(f"send({SENDER}, 8) or fail()")
    assert [reply for reply in replies if reply is not None] == [8]
    pair.server.wait_for_log(r"for model 'pair_\w+', message: ValueError: told to fail")
    pair.wait_for_counts(counts, 0, 1)


def test_an_ordinary_model_that_drops_its_sender_later(pair):
    counts = pair.settled_counts(2)
    held = pair.begin(f"in_thread(lambda _: hold('drop'), {SENDER})")
    pair.reached("drop")
    pair.release("drop")
    assert "its response sender was dropped unused" in held.receive().error
    pair.wait_for_counts(counts, 0, 1)


def test_instances_run_in_parallel_and_a_batch_crosses_whole(pair):
    held, pids = [], set()
    for name in ("left", "right"):
        held.append(pair.begin(f"hold('{name}')"))
        pids.add(pair.reached(name))
    assert len(pids) == 2
    queued = [pair.begin(f"len(requests) * 10 + {number}") for number in range(5)]
    pair.server.wait_for_pending("pair", 5)
    pair.release("left")
    assert [one.receive().outputs()["OUT"] for one in queued] == [[50], [51], [52], [53], [54]]
    pair.release("right")
    assert [one.receive().status for one in held] == [200, 200]


def test_a_closed_connection_cancels(pair):
    with pair.begin("await_cancel(request, 'http')"):
        pair.reached("http")
    pair.reached("http-cancelled")


def test_a_cancelled_call_cancels(pair):
    call = pair.server.stub.ModelInfer.future(pair.message("await_cancel(request, 'unary')"))
    pair.reached("unary")
    call.cancel()
    pair.reached("unary-cancelled")


def test_a_cancelled_stream_reaches_a_sender_after_execute(decoupled):
    with rpc.Stream(decoupled.server) as stream:
        stream.send(decoupled.message(f"in_thread(await_cancel, {SENDER}, 'stream')"))
        decoupled.reached("stream")
        assert decoupled.stream("None") == [None]
    decoupled.reached("stream-cancelled")


def test_a_slow_reader_holds_up_no_other_and_loses_nothing(decoupled):
    with rpc.Stream(decoupled.server) as stream:
        stream.send(decoupled.message(f"in_thread(flood, {SENDER}, 40)"))
        decoupled.reached("flooding")
        assert decoupled.stream(f"send({SENDER}, 7)") == [7, None]
        assert numbers(stream.finish()) == [*range(40), None]


def test_rescheduling(live, tmp_path):
    oldest = "oldest { max_candidate_sequences: 2 }"
    config = f"{DECOUPLED} sequence_batching {{ iterative_sequence: true {oldest} }}"
    puppet = loaded(live, tmp_path, "iterative", config=config)
    assert puppet.stream("count_down(self, request, 3)") == [3, 2, 1, 0, None]
    *sent, error = puppet.stream("self.kept == [0] and fail() or count_down(self, request, 2)")
    assert sent == [2, 1]
    assert puppet.place() in error


def test_a_killed_worker_fails_its_open_streams(decoupled):
    counts = decoupled.settled_counts()
    expression = f"in_thread(pause_between, {SENDER}, 'doomed')"
    with opened(decoupled, expression) as first, opened(decoupled, expression) as second:
        kill(decoupled.reached("doomed"))
        for stream in (first, second):
            (error,) = numbers(stream.finish())
            assert "was ended by signal 9" in error
    assert list(decoupled.counts - counts) == [0, 2]
    assert decoupled.stream(f"send({SENDER}, 7)") == [7, None]


@pytest.mark.slow
def test_an_instance_that_is_taken_away_finishes_its_streams(live, tmp_path):
    group = 'instance_group { name: "old" kind: KIND_CPU }'
    puppet = loaded(live, tmp_path, "regrouped", config=f"{DECOUPLED} {group}")
    with opened(puppet, f"in_thread(pause_between, {SENDER}, 'open')") as stream:
        old = puppet.reached("open")
        changed = puppet.model.config.replace("KIND_CPU", "KIND_MODEL")
        live.write("regrouped/config.pbtxt", changed)
        loading = live.begin("load", "regrouped")
        ask_pid = f"send({SENDER}, os.getpid())"
        wait_until(lambda: puppet.stream(ask_pid)[0] != old, "the new instance")
        puppet.release("open")
        assert numbers(stream.finish()) == [2, None]
    assert loading.receive().status == 200
    wait_for_end(old)


def test_an_unload_waits_for_open_senders(live, tmp_path):
    puppet = loaded(live, tmp_path, "leaving", config=DECOUPLED)
    puppet.at("finalize", "mark('finalize')")
    with opened(puppet, f"in_thread(pause_between, {SENDER}, 'open')") as stream:
        live.unload("leaving")
        wait_until(lambda: not puppet.is_ready, "the unload to begin")
        puppet.release("open")
        assert numbers(stream.finish()) == [2, None]
    puppet.reached("finalize")
    live.wait_for_states("leaving", {"1": "unloaded"})
