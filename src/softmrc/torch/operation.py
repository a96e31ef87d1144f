"""One call of the program's while it runs, and the steps that all algorithms are made of."""

from collections import deque
from collections.abc import Callable
from struct import Struct

from softmrc import verbs
from softmrc.torch.communicator import Communicator
from softmrc.torch.errors import PeerError
from softmrc.torch.matching import ControlMessage, PostedReceive
from softmrc.torch.peer_channel import Key, MessageType
from softmrc.torch.tasks import Routine, TaskFuture, TaskGroup
from softmrc.torch.work import WorkMrc
from softmrc.workloads.expansion import SLICE

REGION = Struct("<QIQ")
_SLICES_IN_FLIGHT = 4

Algorithm = Callable[["Operation"], Routine]
Transfer = tuple[int, int]  # two numbers that both ends know it by


class Operation(TaskGroup):
    """It times out when none of its tasks has made progress for `timeout` seconds."""

    def __init__(
        self, comm: Communicator, work: WorkMrc, timeout: float, on_failure: Callable[["Operation", Exception], None]
    ) -> None:
        super().__init__(comm.ready, on_failure)
        self.comm, self.name, self.work, self.timeout = comm, work.name, work, timeout
        self.rank, self.count = comm.rank, len(comm.global_ranks)
        self.deliveries: dict[int, TaskFuture[bool]] = {}  # by peer, that of the latest message

    def send_message(self, peer: int, key: Key, body: bytes) -> None:
        if peer == self.rank:
            self.comm.queues.deliver(key, ControlMessage(peer, body))
        else:
            channel = self.comm.channels[peer]
            channel.send_message(key, body)
            self.deliveries[peer] = channel.delivery()

    def expect_message(self, peer: int | None, key: Key) -> TaskFuture[ControlMessage]:
        future: TaskFuture[ControlMessage] = TaskFuture()
        if (message := self.comm.queues.take(key, peer)) is not None:
            future.set(message)
        elif (cause := self.comm.disconnection(peer)) is not None:
            raise PeerError(cause)
        else:
            self.comm.queues.post(key, PostedReceive(peer, self, future))
        return future

    async def receive(self, peer: int, transfer: Transfer, target: memoryview) -> None:
        """Let the peer write straight into `target`, and nothing else for no longer than that takes."""
        if not target:
            return
        with self.comm.pd.register(target) as region:
            remote = region.remote
            self.send_message(
                peer, (MessageType.CLEAR_TO_SEND, *transfer), REGION.pack(remote.address, remote.r_key, remote.length)
            )
            for _ in range(0, len(target), SLICE):
                await self.expect_message(peer, (MessageType.WRITTEN, *transfer))

    async def send(self, peer: int, transfer: Transfer, source: memoryview) -> None:
        """For a collective, whose result here is right even if the peer goes before it has acknowledged."""
        if source:
            await self.write(peer, transfer, source, await self.clear_to_send(peer, transfer))

    async def clear_to_send(self, peer: int, transfer: Transfer) -> verbs.RemoteRegion:
        return verbs.RemoteRegion(
            *REGION.unpack((await self.expect_message(peer, (MessageType.CLEAR_TO_SEND, *transfer))).body)
        )

    async def write(self, peer: int, transfer: Transfer, source: memoryview, remote: verbs.RemoteRegion) -> bool:
        """Whether it got there. A QP completes in order, so a few slices at a time leave room for others' messages."""
        channel = self.comm.channels[peer]
        flying: deque[TaskFuture[bool]] = deque()
        for offset in range(0, len(source), SLICE):
            if len(flying) == _SLICES_IN_FLIGHT:
                await flying.popleft()
            channel.write(source[offset : offset + SLICE], remote, offset, (MessageType.WRITTEN, *transfer))
            flying.append(channel.delivery())
            self.deliveries[peer] = channel.delivery()
        while len(flying) > 1:
            await flying.popleft()
        return await flying[0]
