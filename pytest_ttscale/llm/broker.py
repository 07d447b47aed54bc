"""The one place where a run's requests meet its cassettes, servers and budget.

Under xdist there is one broker, in the controller. So a sample is paid for once, the limits hold
for all workers, and workers need neither keys nor the cassettes' folder.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_ttscale.core import Usage, known_sum
from pytest_ttscale.llm.budget import Amount, Budget
from pytest_ttscale.llm.completion import Completion, read_completion
from pytest_ttscale.llm.endpoint import find_endpoint, read_environment, server_url
from pytest_ttscale.llm.errors import ModelError
from pytest_ttscale.llm.miss import explain_miss
from pytest_ttscale.llm.partial_import import is_only_thread
from pytest_ttscale.llm.paths import cassette_name
from pytest_ttscale.llm.pool import RankedPool
from pytest_ttscale.llm.prices import table_cost
from pytest_ttscale.llm.profile import Profile
from pytest_ttscale.llm.request import Request, Tape

if TYPE_CHECKING:
    from pytest_ttscale.llm.cassette import Cassette
    from pytest_ttscale.llm.server import Server

MODES = ("replay", "record", "rewrite", "live")
# Replies that are about to arrive are paid for, so they are worth a short wait at the end.
_GRACE_SECONDS = 1.0


@dataclass(frozen=True)
class BrokerSettings:
    mode: str
    cassettes: Path
    #: Where `.env` is.
    root: Path
    base_url: str | None = None
    concurrency: int = 8
    budget: Amount | None = None
    timeout: float = 600.0
    retries: int = 7


@dataclass
class _Shelf:
    """What is known of one cassette while attempts use it."""

    cassette: Cassette | None
    replies: dict[str, Completion] = field(default_factory=dict)
    is_read: bool = False
    reading: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0
    waiting: dict[str, list[Future[Completion]]] = field(default_factory=dict)


class Broker:
    def __init__(self, settings: BrokerSettings, profile_of: Callable[[str], Profile]) -> None:
        self.settings = settings
        self._profile_of = profile_of
        self._budget = Budget(settings.budget) if settings.budget else None
        self._pool = RankedPool(settings.concurrency)
        self._lock = threading.RLock()
        self._shelves: dict[tuple[str, str], _Shelf] = {}
        self._servers: dict[str, Server] = {}
        self._servers_lock = threading.Lock()
        self._new_keys: dict[tuple[str, str], set[str]] = {}
        self._new_calls = 0
        self._usage = Usage()
        self._cost: float | None = 0.0
        #: The error that ended the run, if one has.
        self.fatal: ModelError | None = None
        self._closed = False
        # Now, since vcrpy and the SDK load quickly only while there are no other threads.
        if is_only_thread() and settings.mode != "live":
            importlib.import_module("pytest_ttscale.llm.cassette")
        if is_only_thread() and settings.mode != "replay":
            importlib.import_module("pytest_ttscale.llm.server")

    def open(self, tape: Tape) -> Mapping[str, Completion]:
        """The replies that need no call, by key. Each `open` is followed by one `release`."""
        with self._lock:
            if (shelf := self._shelves.get(tape[:2])) is None:
                shelf = self._shelves[tape[:2]] = _Shelf(self._cassette(tape))
            shelf.users += 1
        # Outside the broker's lock, or every reply that arrives would wait for the disk.
        try:
            with shelf.reading:
                if shelf.cassette and not shelf.is_read:
                    shelf.replies = shelf.cassette.completions(self._new_keys.get(tape[:2], ()))
                shelf.is_read = True
        except BaseException:
            self._leave(tape)
            raise
        with self._lock:
            return dict(shelf.replies)

    def release(self, tape: Tape) -> None:
        if (shelf := self._leave(tape)) and self.settings.mode == "record":
            self._save(shelf)

    def _leave(self, tape: Tape) -> _Shelf | None:
        """Gives the tape's shelf if that has now been put away."""
        with self._lock:
            shelf = self._shelves[tape[:2]]
            shelf.users -= 1
            # A live run has nowhere else to keep its replies, and a rewrite is saved at the end.
            if shelf.users or (shelf.is_read and self.settings.mode in ("live", "rewrite")):
                return None
            return self._shelves.pop(tape[:2])

    def submit(self, request: Request, rank: int = 0) -> Future[Completion]:
        """Ask for a reply on an open tape. Cancel the future, and an unsent request stays so."""
        future: Future[Completion] = Future()
        is_first = False
        with self._lock:
            shelf = self._shelves[request.tape[:2]]
            if request.key in shelf.replies:
                future.set_result(shelf.replies[request.key])
            elif shelf.cassette and self.settings.mode == "replay":
                future.set_exception(explain_miss(request, shelf.cassette))
            elif request.key in shelf.waiting:
                shelf.waiting[request.key].append(future)
            else:
                shelf.waiting[request.key] = [future]
                # The call holds the tape too, so that its reply is kept if the attempt has ended.
                shelf.users += 1
                is_first = True
        if is_first:
            self._pool.submit(lambda: self._serve(request, shelf), rank)
        return future

    def price(self, model: str, usage: Usage) -> float | None:
        """What a call of this size would cost, by the model's profile or else the price table."""
        profile = self._profile_of(model)
        if profile.price:
            return profile.cost(usage)
        url = server_url(profile, self.settings.base_url, self._environment)
        return table_cost(profile.model, url, usage)

    @functools.cached_property
    def _environment(self) -> dict[str, str]:
        return read_environment(self.settings.root)

    def spent(self) -> dict[str, Any]:
        return {
            "new_calls": self._new_calls,
            "tokens": self._usage.total,
            "cost": self._cost,
            "retries": sum(server.retried for server in list(self._servers.values())),
        }

    def close(self, *, whole: bool) -> None:
        """Send no more, and save. A rewrite replaces the old recordings only if it is `whole`."""
        self._closed = True
        idle = self._pool.wait(_GRACE_SECONDS)
        if self.settings.mode == "record" or (self.settings.mode == "rewrite" and whole):
            for shelf in list(self._shelves.values()):
                self._save(shelf)
        if idle:
            for server in self._servers.values():
                server.close()

    def _cassette(self, tape: Tape) -> Cassette | None:
        if self.settings.mode == "live":
            return None
        from pytest_ttscale.llm.cassette import Cassette

        path = f"{self.settings.cassettes}/{cassette_name(tape.model, tape.problem)}"
        return Cassette(path, rewriting=self.settings.mode == "rewrite")

    def _save(self, shelf: _Shelf) -> None:
        try:
            if shelf.cassette:
                shelf.cassette.save()
        except ModelError as error:
            # The replies are still in the journal, so this attempt stands; the next would not.
            self.fatal = self.fatal or ModelError(str(error), error.reason, fatal=True)

    def _serve(self, request: Request, shelf: _Shelf) -> None:
        outcome: Completion | ModelError
        try:
            outcome = self._buy(request, shelf)
        except _Unwanted:
            self.release(request.tape)
            return
        except ModelError as error:
            outcome = error
            if error.fatal:
                self.fatal = self.fatal or error
        except Exception as error:
            outcome = ModelError(f"The call failed: {type(error).__name__}: {error}")
        with self._lock:
            if isinstance(outcome, Completion):
                shelf.replies[request.key] = outcome
            futures = shelf.waiting.pop(request.key)
        self.release(request.tape)
        for future in futures:
            with contextlib.suppress(InvalidStateError):
                if isinstance(outcome, Completion):
                    future.set_result(outcome)
                else:
                    future.set_exception(outcome.copy())

    def _buy(self, request: Request, shelf: _Shelf) -> Completion:
        def check_wanted() -> None:
            with self._lock:
                if all(future.cancelled() for future in shelf.waiting[request.key]):
                    del shelf.waiting[request.key]
                    raise _Unwanted
            if self.fatal or self._closed:
                raise (self.fatal or ModelError("The run has ended.", "interrupted")).copy()

        check_wanted()
        profile = self._profile_of(request.tape.model)
        server = self._server(profile)
        price = functools.partial(self.price, profile.name)
        with contextlib.ExitStack() as stack:
            charge = self._budget and stack.enter_context(self._budget.reserve(request, price))
            recording = server.fetch(request, check_wanted)
            completion = read_completion(recording, new=True)
            cost = profile.cost(completion.usage) if profile.price else completion.cost
            if charge:
                charge(completion._replace(cost=cost))
        with self._lock:
            self._new_keys.setdefault(request.tape[:2], set()).add(request.key)
            self._new_calls += 1
            self._usage += completion.usage
            self._cost = known_sum((self._cost, cost))
        if shelf.cassette:
            shelf.cassette.append(request, recording)
        return completion

    def _server(self, profile: Profile) -> Server:
        with self._servers_lock:
            if profile.name not in self._servers:
                from pytest_ttscale.llm.server import Server

                settings = self.settings
                endpoint = find_endpoint(profile, settings.base_url, self._environment)
                self._servers[profile.name] = Server(
                    profile, endpoint, settings.concurrency, settings.timeout, settings.retries
                )
            return self._servers[profile.name]


class _Unwanted(Exception):
    """Every attempt that asked for a reply has been cancelled."""
