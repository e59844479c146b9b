"""Answers the server's questions about the model, from its import to its end."""

from __future__ import annotations

import json
import os
import platform
import sys
import threading
from types import CoroutineType
from typing import Any, Callable

from whelk_worker import calls, host, importing, loop, protocol, records, strays
from whelk_worker.batches import Batches
from whelk_worker.errors import ContractError, ErrorCode, describe
from whelk_worker.line import Line, LineClosedError
from whelk_worker.model_config import ModelConfig, using_decoupled_model_transaction_policy
from whelk_worker.records import Notes, Record
from whelk_worker.request import ReceivedRequest

Step = Callable[[Record], "Notes | None"]


def _settled(returned: Any) -> Any:
    return loop.finish(returned) if isinstance(returned, CoroutineType) else returned


def _answer(line: Line, count: int, step: Step) -> None:
    question = records.read_first(line, count)
    try:
        kind, notes = protocol.DONE, step(question)
    except BaseException as error:
        if line.is_closed():
            raise
        kind, notes = protocol.FAILED, {"error": describe(error), "code": int(ErrorCode.INTERNAL)}
    line.send(kind, records.message_of(notes=notes))


class Lifecycle:
    _file: str
    _model_class: Any
    _batches: Batches

    def __init__(self, line: Line, probe: Line) -> None:
        self._line = line
        self._probe = probe
        self._model: Any = None  # once it has been initialized

    def serve(self) -> None:
        """Until the model has been finalized."""
        steps: dict[int, Step] = {
            protocol.IMPORT: self._import,
            protocol.COMPLETE_CONFIG: self._complete_config,
            protocol.INITIALIZE: self._initialize,
            protocol.FINALIZE: self._finalize,
        }
        line = self._line
        kind = None
        while kind != protocol.FINALIZE:
            kind, count = line.receive()
            if kind == protocol.EXECUTE:
                self._batches.answer(line, count)
            else:
                _answer(line, count, steps[kind])

    def _import(self, question: Record) -> Notes:
        if question.notes["niceness"]:
            os.nice(question.notes["niceness"])
        calls.thread_count = question.notes["call_threads"]
        self._file, model_file = question.names
        self._model_class = importing.import_model(self._file, model_file)
        return {"engine": f"Python {platform.python_version()} at {sys.executable}"}

    def _complete_config(self, question: Record) -> Notes | None:
        if not hasattr(self._model_class, "auto_complete_config"):
            return None
        config = ModelConfig(question.notes["config"])
        name = config.as_dict()["name"]
        completed = self._model_class.auto_complete_config(config)
        if not isinstance(completed, ModelConfig):
            raise ContractError(
                f"auto_complete_config function in model '{name}' must return a valid "
                "pb.ModelConfig object."
            )
        return {"config": json.dumps(completed.as_dict())}

    def _initialize(self, question: Record) -> Notes:
        args = question.notes
        instance_name = args["model_instance_name"]
        is_decoupled = using_decoupled_model_transaction_policy(json.loads(args["model_config"]))
        ReceivedRequest.belong_to(args["model_name"], int(args["model_version"]), is_decoupled)
        strays.watch(instance_name)
        model = self._model_class()
        if hasattr(model, "initialize"):
            _settled(model.initialize(args))
        self._model = model
        self._batches = Batches(model, self._file, instance_name, is_decoupled)
        if is_decoupled:
            host.open_line()
        calls.are_allowed = True
        has_is_ready = callable(getattr(model, "is_ready", None))  # some have a flag of that name
        if has_is_ready:
            threading.Thread(target=self._answer_probes, name="whelk-probe", daemon=True).start()
        return {"has_is_ready": has_is_ready}

    def _answer_probes(self) -> None:
        try:
            while True:
                _, count = self._probe.receive()
                _answer(self._probe, count, self._check_ready)
        except LineClosedError:
            return

    def _check_ready(self, _: Record) -> None:
        is_ready = _settled(self._model.is_ready())
        if not isinstance(is_ready, bool):
            raise ContractError(f"is_ready() must return a boolean value, not {type(is_ready)}")
        if not is_ready:
            raise ContractError("its is_ready() returned False")

    def _finalize(self, _: Record) -> None:
        if self._model is None:
            return
        self._batches.await_background()
        calls.are_allowed = False
        if hasattr(self._model, "finalize"):
            _settled(self._model.finalize())
