"""What `group._get_backend(device)` returns."""

import weakref
from typing import Any

import torch
import torch.distributed as dist


class BackendMrc:
    """PyTorch's class Backend cannot be extended in Python. Its methods are the group's, so this passes them on."""

    supports_splitting = True
    supports_coalescing = supports_shrinking = supports_time_estimate = False

    def __init__(self, group: dist.ProcessGroup, options: Any) -> None:
        self.options = options
        self._group = weakref.proxy(group)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._group, name)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """On the CPU, `_set_pg_timeout` passes over any backend that `isinstance` does not take for gloo."""
        return getattr(dist, "ProcessGroupGloo", BackendMrc)

    def _set_default_timeout(self, timeout: Any) -> None:
        self._group.set_timeout(timeout)

    def supports_tensor_alloc(self, device: torch.device) -> bool:
        return False

    def eager_connect_single_device(self, device: torch.device) -> None:
        """A group is connected from the start."""
