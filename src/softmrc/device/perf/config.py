"""What to measure. The client chooses, and tells the server."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from softmrc.protocol.send.send_queue import MAX_MESSAGE

MOST_QPS = 1024
MOST_DEPTH = 1 << 16


class PerfConfig(BaseModel):
    """With a `duration`, in seconds, it runs that long and not `iterations`, and ignores a `margin` at each end."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    kind: Literal["write-bw", "write-lat"]
    sizes: list[Annotated[int, Field(ge=0, le=MAX_MESSAGE)]] = Field(min_length=1, max_length=32)
    iterations: int = Field(ge=1, le=10**9)
    duration: float | None = Field(gt=0, le=10**6)
    margin: float = Field(ge=0, le=10**6)
    for_ever: bool
    qps: int = Field(ge=1, le=MOST_QPS)
    depth: int = Field(ge=1, le=MOST_DEPTH)
    post_list: int = Field(ge=1, le=MOST_DEPTH)
    cq_mod: int | None = Field(ge=1, le=MOST_DEPTH)
    bidirectional: bool
    reverse: bool = False  # only the server writes
    with_imm: bool
    peak: bool

    @property
    def window(self) -> tuple[int, int] | None:
        """The nanoseconds after the start between which results count."""
        return None if self.duration is None else (int(self.margin * 1e9), int((self.duration - self.margin) * 1e9))
