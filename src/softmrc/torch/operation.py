"""One call of the program's while it runs, and the steps that all algorithms are made of."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from struct import Struct
from typing import TYPE_CHECKING

from softmrc import verbs
from softmrc.torch.errors import DisagreementError, OverlapError, PeerError
from softmrc.torch.link import Key, Kind
from softmrc.torch.mailbox import Claim, Note
from softmrc.torch.tasks import Routine, Signal, Task
from softmrc.torch.work import Work
from softmrc.workloads.collectives import SLICE

if TYPE_CHECKING:
    from softmrc.torch.team import Team

REGION = Struct("<QIQ")
_SLICES_IN_FLIGHT = 4

Algorithm = Callable[["Operation"], Routine]
Transfer = tuple[int, int]  # two numbers that both ends know it by


class Operation:
    """Peers are places in the group. It times out when none of its tasks has had news for `timeout` seconds."""

    def __init__(self, team: "Team", name: str, algorithm: Algorithm, work: Work, timeout: float) -> None:
        self.team, self.name, self.work, self.timeout = team, name, work, timeout
        self.place, self.count = team.place, len(team.ranks)
        self.tasks: set[Task] = set()
        self.stopped = False
        self.stirred_at = 0.0
        self._algorithm = algorithm
        self._deliveries: dict[int, Signal[bool]] = {}  # by peer, that of the latest note

    def begin(self) -> None:
        self.stir()
        self.start(self._run())

    def stir(self) -> None:
        self.stirred_at = time.monotonic()

    def fail(self, error: Exception) -> None:
        self.team.fail(self, error)

    def undelivered(self) -> list[int]:
        return [peer for peer, delivery in self._deliveries.items() if not delivery.is_set]

    def start(self, routine: Routine) -> Task:
        return Task(routine, self, self.team.ready)

    async def together(self, routines: Iterable[Routine]) -> None:
        for task in [self.start(routine) for routine in routines]:
            await task

    def tell(self, peer: int, key: Key, body: bytes) -> None:
        if peer == self.place:
            self.team.mailbox.deliver(key, Note(peer, body))
        else:
            link = self.team.links[peer]
            link.tell(key, body)
            self._deliveries[peer] = link.delivery()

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
            self._deliveries[peer] = link.delivery()
        while len(flying) > 1:
            await flying.popleft()
        return await flying[0]

    async def _run(self) -> None:
        failure = None
        try:
            await self._algorithm(self)
        except (DisagreementError, OverlapError) as error:
            failure = str(error)
        self.team.pass_turn(self)
        # The process may end as soon as the work does, and then nobody would send a lost packet again.
        for delivery in self._deliveries.values():
            await delivery
        self.team.finish(self, failure)
