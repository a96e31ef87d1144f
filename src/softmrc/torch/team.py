"""One rank's connections to the other members of a group. Only the worker's thread touches it."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from softmrc import verbs
from softmrc.errors import InputError
from softmrc.torch.errors import PeerError, name_ranks
from softmrc.torch.link import Kind, Link
from softmrc.torch.mailbox import Mailbox, Note
from softmrc.torch.tasks import Task

LEFT, FAILED = 0, 1


class Team:
    """`ranks` are the members' global ranks, by place."""

    def __init__(
        self, ranks: Sequence[int], place: int, links: dict[int, Link], pd: verbs.ProtectionDomain, ready: deque[Task]
    ) -> None:
        self.ranks, self.place, self.links, self.pd, self.ready = ranks, place, links, pd, ready
        self.mailbox = Mailbox()
        self.calls = self.sends = 0
        self._failed_peer: str | None = None

    def name(self, peer: int) -> str:
        return f"rank {self.ranks[peer]}"

    def hopeless(self, peer: int | None) -> str | None:
        """Why no more notes will come from that peer, or for None, why it is no use to wait for any peer's."""
        if peer is not None:
            return None if peer == self.place else self.links[peer].cause
        if self._failed_peer is None and self.links and all(link.cause for link in self.links.values()):
            return f"{name_ranks(self.ranks[peer] for peer in self.links)} left the group"
        return self._failed_peer

    def take(self, peer: int, completion: verbs.Completion) -> None:
        link = self.links[peer]
        if link.cause is not None:
            return
        if completion.status is not verbs.Status.SUCCESS:
            error = link.qp.error or completion.status
            why = "its process ended, or it dropped the group" if error is verbs.Status.PEER_CLOSED else error.value
            self._lose(peer, f"{self.name(self.place)} lost its connection to {self.name(peer)}: {why}", FAILED)
        elif not completion.received:
            link.take_acknowledgement()
        else:
            for key, body in link.take_frame(completion):
                if key[0] == Kind.FAREWELL:
                    self._lose(peer, body.decode(errors="replace"), key[1])
                else:
                    self.mailbox.deliver(key, Note(peer, body))

    def close(self, cause: str) -> None:
        for link in self.links.values():
            link.cause = link.cause or cause
            with suppress(InputError, verbs.TransferError):  # the device has failed
                link.halt()
            link.close()
        self.pd.close()
        self.mailbox = Mailbox()

    def _lose(self, peer: int, cause: str, manner: int) -> None:
        self.links[peer].end(cause)
        if manner == FAILED:
            self._failed_peer = self._failed_peer or cause
        for claim in self.mailbox.withdraw(lambda claim: self.hopeless(claim.peer)):
            claim.owner.fail(PeerError(self.hopeless(claim.peer)))
