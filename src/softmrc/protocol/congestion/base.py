# cython: nonecheck=True
"""The base class of congestion controllers, and what they know of the network."""

from dataclasses import dataclass

from softmrc.protocol.feedback import Feedback


@dataclass(frozen=True, slots=True)
class Network:
    """Rates are bytes per picosecond."""

    round_trip: int  # unloaded, on the longest path
    plane_rate: float
    planes: int
    mtu: int  # a full packet's nominal size
    mss: int  # its payload
    trimming: bool
    queue_delay: int = 0  # how long a full switch queue takes to drain, if that is more than a round trip


class CongestionController:
    """Sets `window`, the bytes that one QP may have in flight. As it stands, it sets no limit."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.window = float("inf")

    def on_post(self, length: int, now: int) -> None:
        """A message of this many payload bytes was posted."""

    def on_send(self, size: int, now: int) -> None:
        """A packet of this nominal size left."""

    def on_ack(self, feedback: Feedback) -> None:
        """A SACK reported `feedback.size` more bytes received."""

    def on_nack(self, feedback: Feedback) -> None:
        """A packet was trimmed, or refused for want of room."""

    def on_loss(self, feedback: Feedback) -> None:
        """A packet was given up on, by fast detection or by the timer."""
