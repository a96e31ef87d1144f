"""The flags of perftest's that mean nothing to a software NIC. `mrc perf` takes them, so that a pasted command runs."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from softmrc.cli.output import print_warnings

_PER_PACKET = "MRC sets the traffic class and the flow label of each packet"
_HOST_MEMORY = "the buffers are in the host's memory"

# Each flag's names and type; and, where a user would count on its effect, why it has none
_FLAGS: list[tuple[str, type, str | None]] = [
    ("-d --ib-dev", str, None),
    ("-i --ib-port", int, None),
    ("-x --gid-index", int, None),
    ("-F --CPU-freq", bool, None),
    ("-R --rdma_cm", bool, None),
    ("-z --comm_rdma_cm", bool, None),
    ("-S --sl", int, None),
    ("-I --inline_size", int, None),
    ("-r --rx-depth", int, None),
    ("-L --hop_limit", int, None),
    ("--pkey_index", int, None),
    ("--force-link", str, None),
    ("--ipv6", bool, None),
    ("--ipv6-addr", bool, None),
    ("--dont_xchg_versions", bool, None),
    ("--use_old_post_send", bool, None),
    ("--disable_pcie_relaxed", bool, None),
    ("--use_hugepages", bool, None),
    ("--mr_per_qp", bool, None),
    ("--odp", bool, None),
    ("--perform_warm_up", bool, "every message counts, unless -D leaves a margin"),
    ("--cpu_util", bool, "the processor's load is not measured"),
    ("-T --tos", int, _PER_PACKET),
    ("--tclass", int, _PER_PACKET),
    ("--flow_label", str, _PER_PACKET),
    ("--use_cuda", int, _HOST_MEMORY),
    ("--use_cuda_bus_id", str, _HOST_MEMORY),
    ("--use_cuda_dmabuf", bool, _HOST_MEMORY),
    ("--use_data_direct", bool, _HOST_MEMORY),
    ("--use_rocm", int, _HOST_MEMORY),
    ("--use_rocm_dmabuf", bool, _HOST_MEMORY),
]


def accepting_idle_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds them to the signature from which typer makes the command, and keeps them from the function."""
    parameters = [
        Parameter(
            f"idle_{number}",
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, typer.Option(*names.split(), hidden=True)],
        )
        for number, (names, kind, _) in enumerate(_FLAGS)
    ]

    @wraps(command)
    def run(**given: Any) -> None:
        for parameter, (names, _, why) in zip(parameters, _FLAGS, strict=True):
            if given.pop(parameter.name) is not None and why is not None:
                print_warnings([f"{names.split()[-1]} has no effect, as {why}"])
        command(**given)

    own = signature(command)
    run.__signature__ = own.replace(parameters=[*own.parameters.values(), *parameters])  # type: ignore[attr-defined]
    return run
