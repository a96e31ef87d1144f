"""Both ends of `mrc perf`."""

import mmap
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

from pydantic import ValidationError

from softmrc.device import handshake
from softmrc.device.channel import SetupChannel
from softmrc.device.command_loop import CommandLoop
from softmrc.device.messages import PerfRow
from softmrc.device.options import DeviceOptions
from softmrc.device.perf.bandwidth import WriteStream
from softmrc.device.perf.config import PerfConfig
from softmrc.device.perf.latency import Echo, PingPong
from softmrc.device.verbs.attributes import QpAttributes
from softmrc.errors import InputError

_SPIN = 1_000_000  # nanoseconds for which a ping-pong polls before it sleeps
_SPARE_RECEIVES = 256  # more than one step can use up


@dataclass(frozen=True)
class Measurement:
    """Each end's figures for one size. Those of an end that only answered are empty."""

    size: int
    client: dict[str, Any]
    server: dict[str, Any]


class PerfTest:
    """The server follows the client's `config`, and of its own only the kind counts."""

    def __init__(
        self, stack: ExitStack, channel: SetupChannel, config: PerfConfig, options: DeviceOptions, qp: QpAttributes
    ) -> None:
        self._channel = channel
        self._is_client = channel.hello is None
        self.device = device = stack.enter_context(handshake.open_device(options, channel, thread=False))
        self._negotiation = handshake.negotiate(channel, device, "perf", config.model_dump_json().encode())
        self.config = config = config if self._is_client else _their_config(self._negotiation.hello.info, config)
        # An older server would ignore the field, and each end would wait for the other to write.
        if self._is_client and config.reverse and b'"reverse"' not in self._negotiation.hello.info:
            raise InputError("--reversed: the server's softmrc is too old for it; upgrade that, or swap the two ends")
        size = max(*config.sizes, 1)
        # Pages that were never written would all be the kernel's one page of zeros, and always in the cache.
        self._source = memoryview(bytearray(b"\x5a") * size)
        pd, cq = device.create_pd(), device.create_cq(config.qps * (config.depth + _SPARE_RECEIVES))
        target = pd.register(mmap.mmap(-1, size))
        uses_imm = config.with_imm or config.kind == "write-lat"
        receives = _SPARE_RECEIVES + min(config.depth, qp.max_wimm) if uses_imm else 0
        attributes = replace(qp, max_writes=max(config.depth, qp.max_writes))
        qps = [device.create_qp(pd, cq, attributes=attributes) for _ in range(config.qps)]
        self._ends = [(each, self._negotiation.connect(each, target, receives)) for each in qps]
        assert qps[0]._connected is not None
        self.parameters = qps[0]._connected.parameters
        self._loop = stack.enter_context(closing(CommandLoop(device, cq, channel)))

    def measurements(self) -> Iterator[Measurement]:
        for size in cycle(self.config.sizes) if self.config.for_ever else self.config.sizes:
            ours, theirs = self._measure(self._source[:size])
            yield Measurement(size, ours, theirs) if self._is_client else Measurement(size, theirs, ours)

    def warnings(self) -> list[str]:
        return handshake.warnings(self.device, self._negotiation)

    def _measure(self, source: memoryview) -> tuple[dict[str, Any], dict[str, Any]]:
        """An end that measures reports when it is done. One that only answers reports once the other has."""
        loop, config = self._loop, self.config
        part = self._part(source)
        measures = self._is_client != config.reverse or (config.bidirectional and config.kind == "write-bw")
        ours = theirs = None
        spin_until = 0
        while ours is None or theirs is None:
            completions = loop.step(sleeps=loop.now >= spin_until)
            if completions and config.kind == "write-lat":
                spin_until = loop.now + _SPIN
            elif loop.now < spin_until:
                os.sched_yield()  # the other end may be waiting for this core
            if part is not None:
                part.handle(completions, loop.now)
            theirs = loop.message(PerfRow) or theirs
            if ours is None and (part is None or part.is_done) and (measures or theirs is not None):
                ours = {} if part is None else part.figures()
                self._channel.send(PerfRow(row=ours))
        return ours, theirs.row

    def _part(self, source: memoryview) -> WriteStream | Echo | None:
        config = self.config
        if config.kind == "write-lat":
            return PingPong(config, *self._ends[0], source) if self._is_client else Echo(*self._ends[0], source)
        if not (self._is_client != config.reverse or config.bidirectional):
            return None
        self.device._nic.datapath.tick()
        return WriteStream(config, self._ends, source, self._loop.now)


def _their_config(info: bytes, own: PerfConfig) -> PerfConfig:
    try:
        config = PerfConfig.model_validate_json(info)
    except ValidationError:
        raise InputError("the client asks for a test that this softmrc cannot run; install the same at both") from None
    if config.kind != own.kind:
        raise InputError(f"the server runs {own.kind}, and the client {config.kind}; run the same at both")
    return config
