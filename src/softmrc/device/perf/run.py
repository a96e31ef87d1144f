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
from softmrc.device.channel import Channel
from softmrc.device.dialogue import Dialogue
from softmrc.device.messages import Figures, Hello
from softmrc.device.options import Options
from softmrc.device.perf.bandwidth import Stream
from softmrc.device.perf.latency import Echo, PingPong
from softmrc.device.perf.plan import Plan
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


class Bench:
    """The client gives `plan`. The server gives the client's `hello`, and of its own plan only the kind counts."""

    def __init__(
        self, stack: ExitStack, channel: Channel, hello: Hello | None, plan: Plan, options: Options, qp: QpAttributes
    ) -> None:
        self._channel = channel
        self._is_client = hello is None
        self.device = device = stack.enter_context(handshake.open_device(options, channel, hello, thread=False))
        self._meeting = handshake.meet(channel, device, "perf", hello, plan.model_dump_json().encode())
        self.plan = plan = plan if self._is_client else _their_plan(self._meeting.info, plan)
        size = max(*plan.sizes, 1)
        # Pages that were never written would all be the kernel's one page of zeros, and always in the cache.
        self._source = memoryview(bytearray(b"\x5a") * size)
        pd, cq = device.create_pd(), device.create_cq(plan.qps * (plan.depth + _SPARE_RECEIVES))
        target = pd.register(mmap.mmap(-1, size))
        receives = _SPARE_RECEIVES + min(plan.depth, qp.max_wimm) if plan.with_imm or plan.kind == "write-lat" else 0
        attributes = replace(qp, max_writes=max(plan.depth, qp.max_writes))
        qps = [device.create_qp(pd, cq, attributes=attributes) for _ in range(plan.qps)]
        self._ends = [(each, self._meeting.connect(each, target, receives)) for each in qps]
        assert qps[0]._binding is not None
        self.terms = qps[0]._binding.terms
        self._dialogue = stack.enter_context(closing(Dialogue(device, cq, channel)))

    def measurements(self) -> Iterator[Measurement]:
        for size in cycle(self.plan.sizes) if self.plan.for_ever else self.plan.sizes:
            ours, theirs = self._measure(self._source[:size])
            yield Measurement(size, ours, theirs) if self._is_client else Measurement(size, theirs, ours)

    def warnings(self) -> list[str]:
        return handshake.warnings(self.device, self._meeting)

    def _measure(self, source: memoryview) -> tuple[dict[str, Any], dict[str, Any]]:
        """An end that measures reports when it is done. One that only answers reports once the other has."""
        dialogue, plan = self._dialogue, self.plan
        part = self._part(source)
        measures = self._is_client != plan.reverse or (plan.bidirectional and plan.kind == "write-bw")
        ours = theirs = None
        spin_until = 0
        while ours is None or theirs is None:
            completions = dialogue.step(sleeps=dialogue.now >= spin_until)
            if completions and plan.kind == "write-lat":
                spin_until = dialogue.now + _SPIN
            elif dialogue.now < spin_until:
                os.sched_yield()  # the other end may be waiting for this core
            if part is not None:
                part.handle(completions, dialogue.now)
            theirs = dialogue.message(Figures) or theirs
            if ours is None and (part is None or part.is_done) and (measures or theirs is not None):
                ours = {} if part is None else part.figures()
                self._channel.send(Figures(row=ours))
        return ours, theirs.row

    def _part(self, source: memoryview) -> Stream | Echo | None:
        plan = self.plan
        if plan.kind == "write-lat":
            return PingPong(plan, *self._ends[0], source) if self._is_client else Echo(*self._ends[0], source)
        if not (self._is_client != plan.reverse or plan.bidirectional):
            return None
        self.device._nic.pump.tick()
        return Stream(plan, self._ends, source, self._dialogue.now)


def _their_plan(info: bytes, own: Plan) -> Plan:
    try:
        plan = Plan.model_validate_json(info)
    except ValidationError:
        raise InputError("the client asks for a test that this softmrc cannot run; install the same at both") from None
    if plan.kind != own.kind:
        raise InputError(f"the server runs {own.kind}, and the client {plan.kind}; run the same at both")
    return plan
