"""The vocabulary that problems, strategies and reports share. Standard library only."""

from __future__ import annotations

import copy
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pytest_ttscale.prompts import Message, Prompts, builtin_prompts


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens as the server counted them; None where it did not say.

    Reasoning tokens are a part of `completion`, not an addition to it.
    """

    prompt: int | None = 0
    completion: int | None = 0
    reasoning: int | None = None

    @property
    def total(self) -> int | None:
        if self.prompt is None or self.completion is None:
            return None
        return self.prompt + self.completion

    def __add__(self, other: Usage) -> Usage:
        # Servers leave the reasoning count out of replies that had none, so it spoils no sum.
        return Usage(
            known_sum((self.prompt, other.prompt)),
            known_sum((self.completion, other.completion)),
            self.reasoning if other.reasoning is None else other.reasoning + (self.reasoning or 0),
        )

    def as_dict(self) -> dict[str, int | None]:
        return {
            "prompt": self.prompt,
            "completion": self.completion,
            "reasoning": self.reasoning,
            "total": self.total,
        }


class Reply(str):
    """What a model said, without its thinking. A string that also knows how it ended.

    `finish` is `stop`, `truncated`, `refusal`, `context_length` (the prompt was too long) or
    `limit` (the attempt has used up its calls or tokens). The last three have no text.
    """

    finish: str = "stop"
    usage: Usage = Usage()
    cost: float | None = None


def is_cut_off(reply: str) -> bool:
    """Whether the reply hit the token cap, so that its last words are not a conclusion."""
    return isinstance(reply, Reply) and reply.finish == "truncated"


def without_thinking(text: str) -> str:
    """The text outside the model's `<think>` blocks, closed or not."""
    if "<" not in text:
        return text
    for tag in ("think", "thinking"):
        first, *blocks = text.split(f"<{tag}>")
        # Some chat templates write the opening tag themselves, so a reply has only the closing one.
        spoken = (block.partition(f"</{tag}>")[2] for block in blocks)
        text = "".join([first, *spoken]).rpartition(f"</{tag}>")[2]
    return text


@dataclass(frozen=True, slots=True)
class Check:
    """The result of a public check: a score from 0 to 1, and what to tell the model."""

    score: float
    feedback: str = ""

    @property
    def passed(self) -> bool:
        return self.score >= 1


class Task(ABC):
    """All that a strategy may know of a problem. It never holds the gold answer.

    A new kind of problem implements `extract`, and any of the other abilities that it has.
    """

    #: The section of the prompt set to use. What that lacks comes from the section `any`.
    kind = "any"
    #: Whether `check` is the grader itself, which makes Best-of-N the same as pass@N.
    check_is_grader = False
    #: Whether `run_tests` works.
    runs_tests = False

    def __init__(self, question: str) -> None:
        self.question = question
        self._prompts: Prompts | None = None

    def with_prompts(self, prompts: Prompts) -> Self:
        task = copy.copy(self)
        task._prompts = prompts
        return task

    def messages(self, prompt: str = "cot", **fields: object) -> list[Message]:
        """The named prompt, filled in with the question and `fields`."""
        prompts = self._prompts or builtin_prompts()
        return prompts.render(self.kind, prompt, question=self.question, **fields)

    @abstractmethod
    def extract(self, reply: str) -> str | None:
        """The reply's answer in a normal form, or None if it gives none."""

    def check(self, answer: str) -> Check | None:
        """Judge an answer by public means (visible tests, rules). None where there are none."""
        return None

    def run_tests(self, answer: str, tests: str) -> Check | None:
        """Try an answer on the tests in a model's reply. None if the reply holds none that run."""
        return None

    def group(self, answers: Sequence[str]) -> list[Hashable]:
        """A key for each answer, equal for those that are the same answer in a vote."""
        return list(answers)

    def steps(self, reply: str) -> list[str]:
        """Split a solution into steps. Joined by line ends, they are a solution again."""
        return [line.strip() for line in reply.splitlines() if line.strip()]

    def concludes(self, step: str) -> bool:
        """Whether this step states the final answer, rather than working towards it."""
        return step.lstrip("*# ").lower().startswith(("answer", "final answer"))

    def broken_rule(self, steps: Sequence[str]) -> str | None:
        """The public rule that the last of these steps breaks, if any."""
        return None

    def state(self, steps: Sequence[str]) -> Hashable:
        """A key that is equal for partial solutions which a search should merge."""
        return tuple(" ".join(step.lower().split()).rstrip(".") for step in steps)

    def oracle(self, steps: Sequence[str]) -> float | None:
        """1 if these steps can still lead to a solution, else 0. None without such a solver."""
        return None


@dataclass(frozen=True, slots=True)
class Score:
    """A grader's verdict on one answer."""

    correct: bool
    #: Why it is wrong, as one word such as `mismatch` or `hidden_tests`.
    reason: str | None = None
    #: The share of tests passed, where there are tests.
    partial: float | None = None
    #: Things for a person to review, as single words.
    flags: tuple[str, ...] = ()
    #: Plain JSON data for `results.json`.
    details: Mapping[str, Any] = field(default_factory=dict)


class Problem(ABC):
    """A task together with the means to grade it. It is never handed to a strategy."""

    def __init__(
        self,
        task: Task,
        *,
        id: str | None = None,
        expected: str | None = None,
        difficulty: int | str | None = None,
        benchmark: bool = False,
    ) -> None:
        self.task = task
        self.id = default_id(task) if id is None else str(id)
        self.expected = expected
        self.difficulty = difficulty
        #: From a public data set: cassettes store a digest of each request, not its text.
        self.benchmark = benchmark

    @abstractmethod
    def grade(self, answer: str) -> Score:
        """Judge a final answer. May be called from several threads at once."""

    def verify(self) -> None:
        """Raise `ProblemError` if the problem is unfit to spend tokens on."""
        return

    @property
    def digest(self) -> str:
        """The SHA-256 that `ttscale.lock` pins."""
        return sha256(json.dumps([self.task.question, self.expected]))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"


class MissingData(Problem):
    """Stands in for a whole data set that cannot be had. Its suite becomes one skip."""

    class _NoTask(Task):
        def extract(self, reply: str) -> None:
            return None

    def __init__(self, name: str, advice: str) -> None:
        super().__init__(self._NoTask(""), id=f"{name}-unavailable")
        self.advice = advice

    def verify(self) -> None:
        raise ProblemError(self.advice)

    def grade(self, answer: str) -> Score:
        raise ProblemError(self.advice)


@dataclass(frozen=True, slots=True, repr=False)
class Attempt:
    """One strategy's graded answer to one problem, and what it took."""

    problem: str
    answer: str | None
    expected: str | None
    score: Score
    tokens: Usage
    calls: int
    #: Model time as recorded, summed over the calls.
    seconds: float
    #: In US dollars, or None where a price is unknown.
    cost: float | None
    flags: tuple[str, ...]
    #: The calls and the strategy's notes, in order.
    trace: Sequence[Mapping[str, Any]]

    @property
    def correct(self) -> bool:
        return self.score.correct

    @property
    def reason(self) -> str | None:
        return self.score.reason

    def __repr__(self) -> str:
        verdict = "correct" if self.correct else f"wrong ({self.reason})"
        return f"<Attempt {self.problem}: {verdict}, answer {self.answer!r:.60}>"


class TTScaleError(Exception):
    """An error whose message is all that a user needs: no traceback is shown for it."""


class ProblemError(TTScaleError):
    """A problem, or the file that it comes from, cannot be used."""


class ProblemChanged(ProblemError):
    """A problem's file is no longer the one that was loaded or locked."""


def default_id(task: Task) -> str:
    """It leaves the gold out, so that correcting the gold keeps the recordings."""
    return sha256(task.question)[:10]


def known_sum(values: Iterable[Any]) -> Any:
    """The sum, or None if any part is unknown."""
    parts = list(values)
    return None if None in parts else sum(parts)


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
