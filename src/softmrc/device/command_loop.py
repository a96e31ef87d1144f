"""A command's event loop: the device, and the set-up connection beside it."""

import time
from collections.abc import Sequence
from typing import TypeVar

from softmrc.device.channel import SetupChannel
from softmrc.device.messages import Message
from softmrc.device.poller import Poller
from softmrc.device.verbs.completions import Completion, CompletionQueue
from softmrc.device.verbs.device import Device
from softmrc.errors import TransferError
from softmrc.protocol.completion import Status

_Expected = TypeVar("_Expected", bound=Message)


class CommandLoop:
    """The device has no thread, so the command sees its every step. `others` are more descriptors to wake for."""

    def __init__(self, device: Device, cq: CompletionQueue, channel: SetupChannel, others: Sequence[int] = ()) -> None:
        self.readable: list[int] = []
        self._nic = device._nic
        self._cq = cq
        self._channel = channel
        self._poller = Poller([*self._nic.descriptors, channel.fileno(), *others])

    @property
    def now(self) -> int:
        """In nanoseconds, as of the last step."""
        return self._nic.datapath.host_time

    def step(self, sleeps: bool = True) -> list[Completion]:
        """Wait for something to do, and do a batch of it. Returns what succeeded, with each receive posted again."""
        nic = self._nic
        heard = nic.datapath.heard
        self.readable = self._poller.sleep(nic.wait_time() if sleeps and not self._cq._entries else 0)
        completions = self._cq.poll()
        if nic.datapath.heard != heard:
            self._channel.heard_at = time.monotonic()
        for completion in completions:
            if completion.status is not Status.SUCCESS:
                raise self._failure(completion)
            if completion.received:
                completion.qp.post_receive()
        return completions

    def message(self, kind: type[_Expected]) -> _Expected | None:
        """One of this kind, if it has come. Call it once after each step, as it also watches over the peer."""
        return self._channel.poll(kind, self._channel.fileno() in self.readable)

    def close(self) -> None:
        self._poller.close()

    def _failure(self, completion: Completion) -> TransferError:
        qp, peer = completion.qp, self._channel.peer
        if qp.error is Status.PEER_SILENT and not self._nic.carrier.link.too_long:
            return TransferError(f"{peer} stopped answering on every plane; is it running, and do packets get through?")
        return TransferError(f"the connection to {peer} failed: {qp._explain(completion.status)}")
