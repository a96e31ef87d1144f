"""A group's links and running operations. Only the worker's thread touches it."""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from threading import Event

from softmrc import verbs
from softmrc.errors import InputError
from softmrc.torch.errors import PeerError, name_ranks
from softmrc.torch.link import Kind, Link
from softmrc.torch.mailbox import Mailbox, Note
from softmrc.torch.operation import Operation
from softmrc.torch.tasks import Task

_LAST_WORDS = 0.5  # seconds that a farewell may take to be acknowledged
_LEFT, _FAILED = 0, 1


class Team:
    """`ranks` are the members' global ranks, by place. Collectives run one after another, and sends beside them.

    A collective that fails half-way ends the group, as its members no longer agree on what comes next.
    """

    def __init__(
        self, ranks: Sequence[int], place: int, links: dict[int, Link], pd: verbs.ProtectionDomain, ready: deque[Task]
    ) -> None:
        self.ranks, self.place, self.links, self.pd, self.ready = ranks, place, links, pd, ready
        self.mailbox = Mailbox()
        self.closed = Event()
        self.calls = self.sends = 0
        self._running: set[Operation] = set()
        self._turns: deque[Operation] = deque()  # the collective that has the turn, and those behind it
        self._failed_peer: str | None = None
        self._leave_by: tuple[float, bool] | None = None  # and whether collectives may take longer
        self._cause: str | None = None
        self._close_by = 0.0

    def name(self, peer: int) -> str:
        return f"rank {self.ranks[peer]}"

    def submit(self, operation: Operation, is_collective: bool) -> None:
        if self._cause is not None:
            self._end(operation, self._cause)
            return
        if is_collective:
            self._turns.append(operation)
        if not is_collective or len(self._turns) == 1:
            self._begin(operation)

    def pass_turn(self, operation: Operation) -> None:
        if self._turns and self._turns[0] is operation:
            self._turns.popleft()
            if self._turns:
                self._begin(self._turns[0])

    def finish(self, operation: Operation, cause: str | None) -> None:
        self._running.discard(operation)
        self._end(operation, cause)

    def fail(self, operation: Operation, error: Exception) -> None:
        if not isinstance(error, PeerError):
            self.abandon(f"{self.name(self.place)} met {error!r} in {operation.name}")
        elif operation in self._turns:
            self.abandon(str(error))
        elif not operation.stopped:
            self._stop(operation)
            self.finish(operation, str(error))

    def hopeless(self, peer: int | None) -> str | None:
        """Why no more notes will come from that peer, or for None, why it is no use to wait for any peer's."""
        if peer is not None:
            return None if peer == self.place else self.links[peer].cause
        if self._failed_peer is None and self.links and all(link.cause for link in self.links.values()):
            return f"{name_ranks(self.ranks[peer] for peer in self.links)} left the group"
        return self._failed_peer

    def take(self, peer: int, completion: verbs.Completion) -> None:
        link = self.links[peer]
        if link.cause is not None:
            return
        if completion.status is not verbs.Status.SUCCESS:
            error = link.qp.error or completion.status
            why = "its process ended, or it dropped the group" if error is verbs.Status.PEER_CLOSED else error.value
            self._lose(peer, f"{self.name(self.place)} lost its connection to {self.name(peer)}: {why}", _FAILED)
        elif not completion.received:
            link.take_acknowledgement()
        else:
            for key, body in link.take_frame(completion):
                if key[0] == Kind.FAREWELL:
                    self._lose(peer, body.decode(errors="replace"), key[1])
                else:
                    self.mailbox.deliver(key, Note(peer, body))

    def leave(self, grace: float, await_collectives: bool) -> None:
        """Close once all is done, or that many seconds are over."""
        self._leave_by = (time.monotonic() + grace, await_collectives)

    def abandon(self, cause: str, manner: int = _FAILED) -> None:
        """The operations fail only once the peers know why, as this process may then end."""
        if self._cause is None:
            self._cause, self._close_by = cause, time.monotonic() + _LAST_WORDS
            for operation in self._running:
                operation.stopped = True
            for link in self.links.values():
                link.tell((Kind.FAREWELL, manner, 0), cause.encode()[:4096])

    @property
    def is_ending(self) -> bool:
        return self._cause is not None or self._leave_by is not None

    def check(self, now: float) -> None:
        """Act on what has fallen due."""
        if self._cause is None and (late := next((one for one in self._running if _is_late(one, now)), None)):
            self.abandon(self._explain_timeout(late))
        if self._leave_by is not None:
            deadline, await_collectives = self._leave_by
            if not self._running or (now >= deadline and not (await_collectives and self._turns)):
                self.abandon(f"{self.name(self.place)} left the group: it destroyed it, or its program ended", _LEFT)
        if self._cause is not None and (now >= self._close_by or all(link.is_quiet for link in self.links.values())):
            self.close(self._cause)

    def close(self, cause: str) -> None:
        self._cause = self._cause or cause
        for link in self.links.values():
            link.cause = link.cause or cause
            with suppress(InputError, verbs.TransferError):  # the device has failed
                link.halt()
            link.close()
        self.pd.close()
        for operation in {*self._running, *self._turns}:
            self._stop(operation)
            self.finish(operation, self._cause)
        self._turns.clear()
        self.mailbox = Mailbox()
        self.closed.set()

    def _begin(self, operation: Operation) -> None:
        self._running.add(operation)
        operation.begin()

    def _stop(self, operation: Operation) -> None:
        operation.stopped = True
        while operation.tasks:
            operation.tasks.pop().routine.close()

    def _end(self, operation: Operation, cause: str | None) -> None:
        operation.work.end(cause and f"mrc: {operation.name} failed on {self.name(self.place)}: {cause}")

    def _lose(self, peer: int, cause: str, manner: int) -> None:
        self.links[peer].end(cause)
        if manner == _FAILED:
            self._failed_peer = self._failed_peer or cause
        for claim in self.mailbox.withdraw(lambda claim: self.hopeless(claim.peer)):
            self.fail(claim.operation, PeerError(self.hopeless(claim.peer)))

    def _explain_timeout(self, operation: Operation) -> str:
        peers = [claim.peer for claim in self.mailbox.withdraw(lambda claim: claim.operation is operation)]
        places = [peer for peer in peers if peer is not None] or operation.undelivered()
        if None in peers or not places:
            places = list(self.links) or [self.place]
        whom = f"{'any of ' * (None in peers and len(places) > 1)}{name_ranks(self.ranks[peer] for peer in places)}"
        return (
            f"{self.name(self.place)} timed out after {operation.timeout:g} s in {operation.name}, waiting for {whom}"
        )


def _is_late(operation: Operation, now: float) -> bool:
    return now - max(operation.stirred_at, operation.work.awaited_since) >= operation.timeout
