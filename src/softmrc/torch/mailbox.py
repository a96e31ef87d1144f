"""Matches notes with those who wait for them, in the order in which each came."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from softmrc.torch.link import Key
from softmrc.torch.tasks import Signal, TaskGroup


class Note(NamedTuple):
    peer: int
    body: bytes


class Claim(NamedTuple):
    """With no `peer`, a note from any will do."""

    peer: int | None
    owner: TaskGroup
    signal: Signal[Note]


class Mailbox:
    def __init__(self) -> None:
        self._notes: dict[Key, deque[Note]] = {}
        self._claims: dict[Key, deque[Claim]] = {}

    def deliver(self, key: Key, note: Note) -> None:
        claims = self._claims.get(key, deque())
        for place, claim in enumerate(claims):
            if claim.peer in (None, note.peer):
                del claims[place]
                if not claims:
                    del self._claims[key]
                claim.signal.set(note)
                return
        self._notes.setdefault(key, deque()).append(note)

    def take(self, key: Key, peer: int | None) -> Note | None:
        notes = self._notes.get(key, deque())
        for place, note in enumerate(notes):
            if peer in (None, note.peer):
                del notes[place]
                if not notes:
                    del self._notes[key]
                return note
        return None

    def claim(self, key: Key, claim: Claim) -> None:
        """For a note that has not come yet."""
        self._claims.setdefault(key, deque()).append(claim)

    def withdraw(self, is_meant: Callable[[Claim], object]) -> list[Claim]:
        withdrawn: list[Claim] = []
        for key, claims in list(self._claims.items()):
            withdrawn += filter(is_meant, claims)
            self._claims[key] = deque(claim for claim in claims if not is_meant(claim))
            if not self._claims[key]:
                del self._claims[key]
        return withdrawn
