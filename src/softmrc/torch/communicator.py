"""One rank's connections to the other members of a group. Only the progress thread touches it."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from softmrc import verbs
from softmrc.errors import InputError
from softmrc.torch.errors import PeerError, name_ranks
from softmrc.torch.matching import ControlMessage, MatchQueues
from softmrc.torch.peer_channel import MessageType, PeerChannel
from softmrc.torch.tasks import Task

LEFT, FAILED = 0, 1


class Communicator:
    """Peers are known by their ranks in the group, and named to the user by their `global_ranks`."""

    def __init__(
        self,
        global_ranks: Sequence[int],
        rank: int,
        channels: dict[int, PeerChannel],
        pd: verbs.ProtectionDomain,
        ready: deque[Task],
    ) -> None:
        self.global_ranks, self.rank, self.channels = global_ranks, rank, channels
        self.pd, self.ready = pd, ready
        self.queues = MatchQueues()
        self.calls = self.sends = 0
        self._failed_peer: str | None = None

    def name(self, peer: int) -> str:
        return f"rank {self.global_ranks[peer]}"

    def disconnection(self, peer: int | None) -> str | None:
        """Why no more messages will come from that peer, or for None, why it is no use to wait for any peer's."""
        if peer is not None:
            return None if peer == self.rank else self.channels[peer].cause
        if self._failed_peer is None and self.channels and all(channel.cause for channel in self.channels.values()):
            return f"{name_ranks(self.global_ranks[peer] for peer in self.channels)} left the group"
        return self._failed_peer

    def take(self, peer: int, completion: verbs.Completion) -> None:
        channel = self.channels[peer]
        if channel.cause is not None:
            return
        if completion.status is not verbs.Status.SUCCESS:
            error = channel.qp.error or completion.status
            why = "its process ended, or it dropped the group" if error is verbs.Status.PEER_CLOSED else error.value
            self._lose(peer, f"{self.name(self.rank)} lost its connection to {self.name(peer)}: {why}", FAILED)
        elif not completion.received:
            channel.take_acknowledgement()
        else:
            for key, body in channel.take_frame(completion):
                if key[0] == MessageType.DISCONNECT:
                    self._lose(peer, body.decode(errors="replace"), key[1])
                else:
                    self.queues.deliver(key, ControlMessage(peer, body))

    def close(self, cause: str) -> None:
        for channel in self.channels.values():
            channel.cause = channel.cause or cause
            with suppress(InputError, verbs.TransferError):  # the device has failed
                channel.halt()
            channel.close()
        self.pd.close()
        self.queues = MatchQueues()

    def _lose(self, peer: int, cause: str, status: int) -> None:
        self.channels[peer].end(cause)
        if status == FAILED:
            self._failed_peer = self._failed_peer or cause
        for posted in self.queues.withdraw(lambda posted: self.disconnection(posted.peer)):
            posted.owner.fail(PeerError(self.disconnection(posted.peer)))
