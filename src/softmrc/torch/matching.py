"""Matches control messages with the receives posted for them, each in the order in which it came, as MPI does."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from softmrc.torch.peer_channel import Key
from softmrc.torch.tasks import TaskFuture, TaskGroup


class ControlMessage(NamedTuple):
    peer: int
    body: bytes


class PostedReceive(NamedTuple):
    """With no `peer`, a message from any will do."""

    peer: int | None
    owner: TaskGroup
    future: TaskFuture[ControlMessage]


class MatchQueues:
    def __init__(self) -> None:
        self._unexpected: dict[Key, deque[ControlMessage]] = {}
        self._posted: dict[Key, deque[PostedReceive]] = {}

    def deliver(self, key: Key, message: ControlMessage) -> None:
        receives = self._posted.get(key, deque())
        for index, posted in enumerate(receives):
            if posted.peer in (None, message.peer):
                del receives[index]
                if not receives:
                    del self._posted[key]
                posted.future.set(message)
                return
        self._unexpected.setdefault(key, deque()).append(message)

    def take(self, key: Key, peer: int | None) -> ControlMessage | None:
        messages = self._unexpected.get(key, deque())
        for index, message in enumerate(messages):
            if peer in (None, message.peer):
                del messages[index]
                if not messages:
                    del self._unexpected[key]
                return message
        return None

    def post(self, key: Key, posted: PostedReceive) -> None:
        """For a message that has not come yet."""
        self._posted.setdefault(key, deque()).append(posted)

    def withdraw(self, is_meant: Callable[[PostedReceive], object]) -> list[PostedReceive]:
        withdrawn: list[PostedReceive] = []
        for key, receives in list(self._posted.items()):
            withdrawn += filter(is_meant, receives)
            self._posted[key] = deque(posted for posted in receives if not is_meant(posted))
            if not self._posted[key]:
                del self._posted[key]
        return withdrawn
