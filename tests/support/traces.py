"""Writes workload files, and runs them. The Chakra encoder is by hand, so it shares nothing with the reader."""

from collections import Counter

from softmrc.engines.run import inspect, run_in_full

from support.runs import scenario

METADATA, COMPUTE, SEND, RECEIVE, COLLECTIVE = 1, 4, 5, 6, 7
ALL_REDUCE, REDUCE, ALL_GATHER, GATHER, SCATTER, BROADCAST, ALL_TO_ALL, REDUCE_SCATTER, _, BARRIER = range(10)
SIMAI = "HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: {tp} ep: {ep} pp: 1 all_gpus: {gpus} {more}\n"


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def node(number, kind, *, name="", after=(), ctrl=(), micros=0, extra=b"", **attributes):
    """Its data_deps are packed, and its ctrl_deps are not."""
    body = field(1, number) + field(2, name) + field(3, kind) + field(7, micros) + extra
    body += field(5, b"".join(map(varint, after))) + b"".join(field(4, each) for each in ctrl)
    for key, value in attributes.items():
        body += field(10, field(1, key) + field({bool: 27, int: 9, str: 29}[type(value)], value))
    return body


def collective(number, comm_type, size, **more):
    return node(number, COLLECTIVE, comm_type=comm_type, comm_size=size, **more)


def chakra_bytes(nodes):
    return b"".join(varint(len(message)) + message for message in (field(1, "0.0.4"), *nodes))


def chakra(directory, ranks):
    for rank, nodes in enumerate(ranks):
        (directory / f"trace.{rank}.et").write_bytes(chakra_bytes(nodes))
    return directory / "trace.0.et"


def goal(*ranks):
    """Each rank's statements have semicolons between them."""
    blocks = (f"rank {rank} {{\n" + text.replace("; ", "\n") + "\n}\n" for rank, text in enumerate(ranks))
    return f"num_ranks {len(ranks)}\n" + "".join(blocks)


def simai(*rows, tp=2, ep=1, gpus=4, more=""):
    return (
        SIMAI.format(tp=tp, ep=ep, gpus=gpus, more=more) + f"{len(rows)}\n" + "".join(f"l -1 {row}\n" for row in rows)
    )


def file_scenario(path, *, faults=(), transport=None, **job):
    jobs = [{"pattern": "file", "path": str(path), **job}]
    return scenario(jobs, faults, gpus=16, fabric={"t0_down": 2, "planes": 2}, **transport or {})


def play(path, **options):
    return run_in_full(file_scenario(path, **options))


def reading(path, **options):
    return inspect(file_scenario(path, **options)).files["job0"]


def delivered(run):
    assert run.result.finished
    pairs = Counter()
    for flow in run.flows:
        pairs[flow.source, flow.destination] += flow.delivered
    return +pairs
