"""How a collective's bytes move: the exchange of headers, and then pairwise, round a ring or along a chain.

The lanes, steps and slices are those that the simulator plays, from `workloads.expansion`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from softmrc.torch.errors import DisagreementError, PeerError, name_ranks
from softmrc.torch.operation import Operation
from softmrc.torch.peer_channel import LONGEST_PAYLOAD, MessageType
from softmrc.torch.reductions import Reduction
from softmrc.torch.tasks import Task
from softmrc.torch.tensors import NOTHING, copy, cut, scratch
from softmrc.workloads.expansion import pairwise_lanes, ring_lanes, ring_steps

_INLINE_IN_ALL = 4 * LONGEST_PAYLOAD


class CollectiveHeader(NamedTuple):
    signature: bytes
    counts: bytes
    payload: bytes


class CollectiveCall:
    """One collective. It opens with a header from each rank to each other, which says what that rank was asked to do.

    So ranks that disagree all find out, one that is late is known by name, and small tensors need nothing more.
    """

    def __init__(self, operation: Operation, signature: str) -> None:
        self.rank, self.count = operation.rank, operation.count
        self.peers = [peer for peer in range(self.count) if peer != self.rank]
        self._operation = operation
        self._signature = signature.encode()
        self._number = operation.comm.calls
        operation.comm.calls += 1

    def is_small(self, size: int) -> bool:
        return size <= min(LONGEST_PAYLOAD, _INLINE_IN_ALL // self.count)

    async def handshake(
        self, counts: Iterable[int] = (), payloads: Sequence[memoryview] = ()
    ) -> list[CollectiveHeader]:
        """Each rank's, by rank. `counts` are numbers for all, and `payloads` are by rank."""
        operation, key = self._operation, (MessageType.HEADER, self._number, 0)
        # A rank that has gone did not finish this call, whatever it sent before; so neither may this one.
        if cause := next(filter(None, map(operation.comm.disconnection, self.peers)), None):
            raise PeerError(cause)
        own = CollectiveHeader(self._signature, " ".join(map(str, counts)).encode(), b"")
        head = b"\0".join(own)
        for peer in self.peers:
            operation.send_message(peer, key, head + payloads[peer] if payloads else head)
        messages = [operation.expect_message(peer, key) for peer in self.peers]
        headers = [CollectiveHeader(*(await message).body.split(b"\0", 2)) for message in messages]
        headers.insert(self.rank, own)
        if any(header.signature != own.signature for header in headers):
            raise self._disagreement(headers)
        return headers

    async def exchange(
        self,
        sources: Sequence[memoryview],
        targets: Sequence[memoryview],
        counts: Iterable[int] = (),
        check: Callable[[list[CollectiveHeader]], None] | None = None,
    ) -> None:
        """Shake hands, and send each peer its source while it fills its target. This rank's own are left alone."""
        headers = await self.handshake(
            counts, [source if self.is_small(len(source)) else NOTHING for source in sources]
        )
        if check is not None:
            check(headers)
        operation, transfer = self._operation, (self._number, 0)
        routines = []
        for peer in self.peers:
            if not self.is_small(len(targets[peer])):
                routines.append(operation.receive(peer, transfer, targets[peer]))
            elif targets[peer]:
                targets[peer][:] = headers[peer].payload

        async def lane(shifts: range) -> None:
            for peer in ((self.rank + shift) % self.count for shift in shifts):
                if not self.is_small(len(sources[peer])):
                    await operation.send(peer, transfer, sources[peer])

        if not all(self.is_small(len(source)) for source in sources):
            routines += map(lane, pairwise_lanes(self.count))
        await operation.together(routines)

    async def ring(
        self, segments: Sequence[memoryview], reduction: Reduction | None = None, result: memoryview | None = None
    ) -> None:
        """All-gather; with a `reduction`, all-reduce; and with a `result` too, reduce-scatter, which spares `segments`.

        A segment is complete at the rank of its number.
        """
        operation, count = self._operation, self.count
        reducing = 0 if reduction is None else count - 1
        steps = reducing + (count - 1 if result is None else 0)
        first = self.rank - (reduction is not None)
        item_size = 1 if reduction is None else reduction.item_size

        async def lane(pieces: range) -> None:
            def part(segment: memoryview, piece: int) -> memoryview:
                return cut(segment, pieces.stop, piece, item_size)

            def arrivals() -> Iterator[tuple[int, memoryview]]:
                for tag, _, received in ring_steps(pieces, steps, first, count):
                    own = part(segments[received], tag // steps)
                    yield tag, scratch(len(own)) if tag % steps < reducing else own

            carried = NOTHING
            for tag, arrived, arrival in self._receiving(arrivals()):
                piece, step = divmod(tag, steps)
                sending = self._pass_on(tag, carried if step else part(segments[first % count], piece))
                await arrival
                carried = arrived
                if reduction is not None and step < reducing:
                    own, is_last = part(segments[(first - step - 1) % count], piece), step == reducing - 1
                    carried = own if result is None else part(result, piece) if is_last else arrived
                    reduction.combine(carried, own, arrived)
                    if is_last:
                        reduction.conclude(carried)
                await sending

        await operation.together(map(lane, ring_lanes(count * max(map(len, segments)), count)))

    async def chain(self, head: int, data: memoryview, reduction: Reduction | None = None) -> None:
        """Once round from `head`: its data to all or, with a `reduction`, everyone's into the last rank's."""
        is_first, is_last = self.rank == head, (self.rank + 1) % self.count == head
        item_size = 1 if reduction is None else reduction.item_size

        async def lane(pieces: range) -> None:
            def arrivals() -> Iterator[tuple[int, memoryview]]:
                for piece in pieces:
                    own = cut(data, pieces.stop, piece, item_size)
                    yield piece, NOTHING if is_first else own if reduction is None else scratch(len(own))

            for piece, arrived, arrival in self._receiving(arrivals()):
                await arrival
                own = cut(data, pieces.stop, piece, item_size)
                if reduction is not None and not is_first:
                    reduction.combine(own if is_last else arrived, own, arrived)
                if not is_last:
                    await self._pass_on(piece, own if is_first else arrived)
                elif reduction is not None:
                    reduction.conclude(own)

        await self._operation.together(map(lane, ring_lanes(len(data), 1)))

    async def fold(self, shares: Sequence[memoryview], reduction: Reduction, result: memoryview | None) -> None:
        """Shake hands, and send each rank its share. One with a `result` reduces there what it was sent."""
        held = [NOTHING if result is None else memoryview(bytearray(len(result))) for _ in range(self.count)]
        await self.exchange(shares, held)
        if result is not None:
            copy(held[self.rank], shares[self.rank])
            reduction.fold(result, held)

    def _pass_on(self, tag: int, source: memoryview) -> Task:
        return self._operation.start(self._operation.send((self.rank + 1) % self.count, (self._number, tag), source))

    def _receiving(self, targets: Iterable[tuple[int, memoryview]]) -> Iterator[tuple[int, memoryview, Task]]:
        """Each target is granted a turn early, or CLEAR_TO_SEND would wait behind our data, and the sender with it.

        The target may then still be on its way out. But what will fill it is made from it, and so comes after.
        """
        operation, behind = self._operation, (self.rank - 1) % self.count
        granted = (
            (tag, target, operation.start(operation.receive(behind, (self._number, tag), target)))
            for tag, target in targets
        )
        for current, _ in pairwise(chain(granted, [None])):
            assert current is not None
            yield current

    def _disagreement(self, headers: list[CollectiveHeader]) -> DisagreementError:
        callers: dict[bytes, list[int]] = {}
        for caller, header in zip(self._operation.comm.global_ranks, headers, strict=True):
            callers.setdefault(header.signature, []).append(caller)
        calls = "; ".join(f"{name_ranks(ranks)} called {signature.decode()}" for signature, ranks in callers.items())
        return DisagreementError(f"the ranks disagree on the size or kind of the collective: {calls}")
