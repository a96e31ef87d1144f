"""Devices on loopback, in this process."""

import random
import time
from contextlib import ExitStack

from softmrc import verbs

from support.transfers import PATIENCE


def pattern(size, seed=0):
    return random.Random(seed).randbytes(size)


class End:
    """A device, with a domain, a completion queue and a region."""

    def __init__(self, device, size):
        self.device, self.controller = device, device.controller
        self.pd, self.cq = device.create_pd(), device.create_cq()
        self.memory = bytearray(size)
        self.region = self.pd.register(self.memory)
        self.qp = self.remote = None

    def totals(self, counter):
        return [getattr(plane, counter) for plane in self.controller.planes()]

    def states(self):
        return {counters.ev: counters.state for counters in self.controller.evs(self.qp)}

    def write(self, data, offset=0, **more):
        self.qp.post_write(data, self.remote, offset, **more)
        return self.cq.wait(PATIENCE)

    def events(self):
        return list(iter(self.device.next_event, None))


def join(near, far, attributes=None, far_attributes=None):
    """Connects two ends by a new pair of QPs."""
    near.qp = near.device.create_qp(near.pd, near.cq, attributes=attributes)
    far.qp = far.device.create_qp(far.pd, far.cq, attributes=far_attributes or attributes)
    for one, other in ((near, far), (far, near)):
        one.qp.connect(other.qp.address)
        one.remote = other.region.remote
    return near, far


class Devices(ExitStack):
    def end(self, size=1 << 20, **options):
        return End(self.enter_context(verbs.Device(**options)), size)

    def pair(self, size=1 << 20, faults=None, pcap=None, attributes=None, far_attributes=None, **options):
        """The faults and the capture are the near end's."""
        far = self.end(size, **options)  # first, so that it has RoCE's own port if that is free
        return join(self.end(size, faults=faults, pcap=pcap, **options), far, attributes, far_attributes)


class FakeClock:
    def __init__(self):
        self.nanoseconds = 0

    def __call__(self):
        return self.nanoseconds


def by_turns(clock, ends, until, stride=100_000):
    """Steps devices that have no thread. Returns the completions, once `until` accepts them."""
    completions, deadline = [], time.monotonic() + PATIENCE
    while not until(completions):
        assert time.monotonic() < deadline
        clock.nanoseconds += stride
        for end in ends:
            completions += end.cq.poll()
    return completions


class Stepped:
    """A pair of devices on a fake clock, so that a busy machine cannot change what they do."""

    def __init__(self, devices, **options):
        self.clock = FakeClock()
        self.near, self.far = devices.pair(clock=self.clock, thread=False, **options)

    def until(self, condition, stride=100_000):
        return by_turns(self.clock, (self.far, self.near), condition, stride)

    def wait(self, seconds):
        end = self.clock.nanoseconds + seconds * 1e9
        return self.until(lambda _: self.clock.nanoseconds >= end, stride=500_000)

    def write(self, seed=0):
        """Fills the far end's memory, and checks it."""
        data = pattern(len(self.far.memory), seed)
        self.near.qp.post_write(data, self.near.remote)
        self.until(bool)[0].check()
        assert self.far.memory == data

    def bytes_by_plane(self, seed=0):
        before = self.near.totals("bytes_sent")
        self.write(seed)
        return [now - then for now, then in zip(self.near.totals("bytes_sent"), before, strict=True)]
