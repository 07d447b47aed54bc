"""Replies from a script in place of a server, for tests."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from pytest_ttscale.core import Usage, without_thinking
from pytest_ttscale.llm.completion import Completion
from pytest_ttscale.llm.errors import ModelError
from pytest_ttscale.llm.request import Request, Tape
from pytest_ttscale.prompts import Message

Script = str | Iterable[str] | Callable[[list[Message], int], str]


class ScriptedSource:
    def __init__(self, scripts: Mapping[str, Script]) -> None:
        self.requests: list[dict[str, Any]] = []
        self._scripts: dict[str, str | Iterator[str] | Callable[[list[Message], int], str]] = {
            name: script if isinstance(script, str) or callable(script) else iter(script)
            for name, script in scripts.items()
        }

    def open(self, tape: Tape) -> Mapping[str, Completion]:
        return {}

    def release(self, tape: Tape) -> None:
        return

    def submit(self, request: Request, rank: int = 0) -> Future[Completion]:
        self.requests.append(request.body)
        messages, script = request.body["messages"], self._scripts.get(request.tape.model)
        if callable(script):
            text: str | None = script(messages, request.sample)
        else:
            text = script if script is None or isinstance(script, str) else next(script, None)
        if text is None:
            raise ModelError(f"The script has no reply left for the model {request.tape.model}.")
        usage = Usage(sum(len(m["content"].split()) for m in messages), len(text.split()))
        future: Future[Completion] = Future()
        future.set_result(Completion(without_thinking(text), "stop", usage))
        return future
