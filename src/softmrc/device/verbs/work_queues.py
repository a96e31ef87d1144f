"""What a program has posted to a QP, kept until it completes."""

from collections import deque
from typing import TYPE_CHECKING, Any

from softmrc.device.verbs.completions import Completion, CompletionQueue
from softmrc.errors import InputError
from softmrc.protocol import completion
from softmrc.protocol.completion import Status
from softmrc.protocol.send.send_queue import Write

if TYPE_CHECKING:
    from softmrc.device.verbs.queue_pair import QueuePair


class QueueFullError(InputError):
    """Take completions, and post again."""


class WorkQueues:
    """The engine completes in the order of posting, so it needs no wr_id. `held` writes await its new clock."""

    def __init__(self, qp: "QueuePair", send_cq: CompletionQueue, receive_cq: CompletionQueue) -> None:
        self.send_cq, self.receive_cq = send_cq, receive_cq
        self.writes: deque[tuple[Any, bool, int]] = deque()  # each one's wr_id, whether it is signalled, and length
        self.receives: deque[Any] = deque()
        self.held: list[Write] = []
        self._qp = qp

    def add_write(self, wr_id: Any, signaled: bool, length: int) -> None:
        if len(self.writes) >= self._qp.attributes.max_writes:
            raise QueueFullError(f"the QP already has max_writes = {len(self.writes)} writes outstanding")
        self.writes.append((wr_id, signaled, length))

    def add_receive(self, wr_id: Any) -> None:
        if len(self.receives) >= self._qp.attributes.max_receives:
            raise QueueFullError(f"the QP already has max_receives = {len(self.receives)} receives posted")
        self.receives.append(wr_id)

    def complete(self, ended: completion.Cqe) -> None:
        if ended.received:
            wr_id = self.receives.popleft()
            self.receive_cq._add(Completion(self._qp, wr_id, ended.status, True, ended.length, ended.imm))
            return
        wr_id, signaled, length = self.writes.popleft()
        if signaled or ended.status is not Status.SUCCESS:
            self.send_cq._add(Completion(self._qp, wr_id, ended.status, False, length, 0))

    def flush(self) -> None:
        """What the engine never had. A queue that overflows calls this again, from within."""
        self.held.clear()
        while self.writes:
            wr_id, _, length = self.writes.popleft()
            self.send_cq._add(Completion(self._qp, wr_id, Status.FLUSHED, False, length, 0))
        while self.receives:
            self.receive_cq._add(Completion(self._qp, self.receives.popleft(), Status.FLUSHED, True, 0, 0))

    def clear(self) -> None:
        self.writes.clear()
        self.receives.clear()
        self.held.clear()
