"""Coroutines that take turns on the progress thread. asyncio's loop cannot wait on a completion queue."""

import time
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")
Routine = Coroutine[Any, Any, None]


class TaskFuture(Generic[Value]):
    """Something that happens once, and that one task may await."""

    __slots__ = ("is_set", "value", "waiter")
    value: Value

    def __init__(self) -> None:
        self.is_set = False
        self.waiter: Task | None = None

    def set(self, value: Value) -> None:
        self.is_set, self.value = True, value
        if self.waiter is not None:
            self.waiter.group.ready.append(self.waiter)

    def __await__(self) -> Generator["TaskFuture[Value]", None, Value]:
        if not self.is_set:
            yield self
        return self.value


class Task(TaskFuture[None]):
    """Is set when its routine returns."""

    __slots__ = ("group", "routine")

    def __init__(self, routine: Routine, group: "TaskGroup") -> None:
        super().__init__()
        self.routine, self.group = routine, group

    def step(self) -> None:
        if self.group.stopped:
            return
        self.group.progress_at = time.monotonic()
        try:
            self.routine.send(None).waiter = self
        except StopIteration:
            self.group.tasks.discard(self)
            self.set(None)
        except Exception as error:
            self.group.fail(error)


class TaskGroup:
    """Tasks that fail as one: no error passes between them. Whoever has `ready` calls `step` on what is put there."""

    def __init__(self, ready: deque[Task], on_failure: Callable[[Any, Exception], None]) -> None:
        self.ready = ready
        self.tasks: set[Task] = set()
        self.stopped = False
        self.progress_at = 0.0
        self._on_failure = on_failure

    def start(self, routine: Routine) -> Task:
        self.tasks.add(task := Task(routine, self))
        self.ready.append(task)
        return task

    async def together(self, routines: Iterable[Routine]) -> None:
        for task in [self.start(routine) for routine in routines]:
            await task

    def fail(self, error: Exception) -> None:
        self._on_failure(self, error)

    def cancel(self) -> None:
        self.stopped = True
        while self.tasks:
            self.tasks.pop().routine.close()
