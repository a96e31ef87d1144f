"""Coroutines that take turns on the worker's thread. asyncio's loop cannot wait on a completion queue."""

from collections import deque
from collections.abc import Coroutine, Generator
from typing import Any, Generic, Protocol, TypeVar

Value = TypeVar("Value")
Routine = Coroutine[Any, Any, None]


class Signal(Generic[Value]):
    """Something that happens once, and that one task may await."""

    __slots__ = ("is_set", "value", "waiter")
    value: Value

    def __init__(self) -> None:
        self.is_set = False
        self.waiter: Task | None = None

    def set(self, value: Value) -> None:
        self.is_set, self.value = True, value
        if self.waiter is not None:
            self.waiter.ready.append(self.waiter)

    def __await__(self) -> Generator["Signal[Value]", None, Value]:
        if not self.is_set:
            yield self
        return self.value


class Owner(Protocol):
    """A task's failure is its owner's, so no error passes from one task to another."""

    tasks: set["Task"]
    stopped: bool

    def stir(self) -> None: ...
    def fail(self, error: Exception) -> None: ...


class Task(Signal[None]):
    """Is set when its routine returns. Whoever has `ready` calls `step` on what is put there."""

    __slots__ = ("owner", "ready", "routine")

    def __init__(self, routine: Routine, owner: Owner, ready: deque["Task"]) -> None:
        super().__init__()
        self.routine, self.owner, self.ready = routine, owner, ready
        owner.tasks.add(self)
        ready.append(self)

    def step(self) -> None:
        if self.owner.stopped:
            return
        self.owner.stir()
        try:
            self.routine.send(None).waiter = self
        except StopIteration:
            self.owner.tasks.discard(self)
            self.set(None)
        except Exception as error:
            self.owner.fail(error)
