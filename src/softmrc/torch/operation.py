"""One call of the program's while it runs, and the steps that all algorithms are made of."""

from collections import deque
from collections.abc import Callable
from struct import Struct

from softmrc import verbs
from softmrc.torch.errors import PeerError
from softmrc.torch.link import Key, Kind
from softmrc.torch.mailbox import Claim, Note
from softmrc.torch.tasks import Routine, Signal, TaskGroup
from softmrc.torch.team import Team
from softmrc.torch.work import Work
from softmrc.workloads.collectives import SLICE

REGION = Struct("<QIQ")
_SLICES_IN_FLIGHT = 4

Algorithm = Callable[["Operation"], Routine]
Transfer = tuple[int, int]  # two numbers that both ends know it by


class Operation(TaskGroup):
    """Peers are places in the group. It times out when none of its tasks has had news for `timeout` seconds."""

    def __init__(
        self, team: Team, work: Work, timeout: float, on_failure: Callable[["Operation", Exception], None]
    ) -> None:
        super().__init__(team.ready, on_failure)
        self.team, self.name, self.work, self.timeout = team, work.name, work, timeout
        self.place, self.count = team.place, len(team.ranks)
        self.deliveries: dict[int, Signal[bool]] = {}  # by peer, that of the latest note

    def tell(self, peer: int, key: Key, body: bytes) -> None:
        if peer == self.place:
            self.team.mailbox.deliver(key, Note(peer, body))
        else:
            link = self.team.links[peer]
            link.tell(key, body)
            self.deliveries[peer] = link.delivery()

    def hear(self, peer: int | None, key: Key) -> Signal[Note]:
        signal: Signal[Note] = Signal()
        if (note := self.team.mailbox.take(key, peer)) is not None:
            signal.set(note)
        elif (cause := self.team.hopeless(peer)) is not None:
            raise PeerError(cause)
        else:
            self.team.mailbox.claim(key, Claim(peer, self, signal))
        return signal

    async def receive(self, peer: int, transfer: Transfer, target: memoryview) -> None:
        """Let the peer write straight into `target`, and nothing else for no longer than that takes."""
        if not target:
            return
        with self.team.pd.register(target) as region:
            remote = region.remote
            self.tell(peer, (Kind.GRANT, *transfer), REGION.pack(remote.address, remote.r_key, remote.length))
            for _ in range(0, len(target), SLICE):
                await self.hear(peer, (Kind.WRITTEN, *transfer))

    async def send(self, peer: int, transfer: Transfer, source: memoryview) -> None:
        """For a collective, whose result here is right even if the peer goes before it has acknowledged."""
        if source:
            await self.write(peer, transfer, source, await self.grant(peer, transfer))

    async def grant(self, peer: int, transfer: Transfer) -> verbs.RemoteRegion:
        return verbs.RemoteRegion(*REGION.unpack((await self.hear(peer, (Kind.GRANT, *transfer))).body))

    async def write(self, peer: int, transfer: Transfer, source: memoryview, remote: verbs.RemoteRegion) -> bool:
        """Whether it got there. A QP completes in order, so a few slices at a time leave room for others' notes."""
        link = self.team.links[peer]
        flying: deque[Signal[bool]] = deque()
        for offset in range(0, len(source), SLICE):
            if len(flying) == _SLICES_IN_FLIGHT:
                await flying.popleft()
            link.write(source[offset : offset + SLICE], remote, offset, (Kind.WRITTEN, *transfer))
            flying.append(link.delivery())
            self.deliveries[peer] = link.delivery()
        while len(flying) > 1:
            await flying.popleft()
        return await flying[0]
