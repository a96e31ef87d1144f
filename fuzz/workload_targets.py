"""Workload files. One entry point tells the text formats by their content, so the seeds decide which is fuzzed."""

import gzip
from collections.abc import Iterator
from pathlib import Path

from target import Target

from softmrc.errors import InputError
from softmrc.workloads.readers.cdf import read_cdf
from softmrc.workloads.readers.recognise import read_workload
from softmrc.workloads.traces.placed import Placement

from support import traces
from support.runs import EXAMPLES

PLACEMENT = Placement(range(64), None, None, scale_up=2, scale_up_rate=10**12, lookahead=500_000)
# In an input for Chakra: between files, between messages that are to be given their lengths, and before the groups
FILES, MESSAGES, GROUPS = b"<file>", b"<message>", b"<groups>"


def saved(data: bytes, name: str = "input") -> Path:
    Path(name).write_bytes(data)
    return Path(name)


def parse_workload(data: bytes) -> None:
    read_workload(saved(data)).place(PLACEMENT)


def goal_texts() -> Iterator[str]:
    yield (EXAMPLES / "pipeline.goal").read_text()
    yield traces.goal(
        "a: send 8b to 1 tag 3 cpu 1 nic 1; /* so */ b: calc 5; b irequires a; c: recv 8b from -1 tag -1",
        "y requires x; x: recv 8 b from 0 tag 3 // first; y: send 0b to 0",
    )


def simai_workloads() -> Iterator[str]:
    rows = ("5 ALLREDUCE 800 5 ALLTOALL_EP 80 1 REDUCESCATTER 640 100", "1 NONE 0 1 BROADCAST 8 1 ALLGATHER_DP_EP 64 0")
    yield traces.simai(*rows, ep=2, gpus=8, more="checkpoints: 1 0 checkpoint_initiates: 1 1 pp_comm 0")
    yield f"MICRO\n1\nrow -1 {rows[0]}\n"


def hpcc_flows() -> Iterator[str]:
    yield "2\n0 1 3 100 4096 2.000001\n1 2 3 200 1e6 2.5\nSome prose\n"
    yield "2\n0 1 3 4096 2.0\n1 0 2 10 2.1\n"


def tables() -> Iterator[str | bytes]:
    yield "src,dst,size,start\n0,1,4096,0\n1,2,2MB,1.5us\n"
    yield "Flows\n\nSrc;Dst;Size (MiB);Start;Note\n;;;us\ngpu0;4;1,5;10,5;a\n1;2;1.024,5;0\nTotal;;3\n".encode("utf-16")
    yield gzip.compress(b'to\tfrom\tbytes\n"1"\t0\t"1,000,000"\n# none\n2\t0\t1,000\n', mtime=0)


def matrices() -> Iterator[str]:
    yield (EXAMPLES / "ring.cm").read_text()
    yield (
        "Nodes 4\nConnections 3\nTriggers 2\n0->1 id 1 start 1.5 size 9 send_done_trigger 1\n"
        "0->1 id 1 msg 2 trigger 1 size 9 recv_done_trigger 2\n2->3 trigger 2 size 1 prio 1\n"
        "trigger id 1 oneshot\ntrigger id 2 barrier count 1\n"
    )


def parse_chakra(data: bytes) -> None:
    for old in Path().iterdir():
        old.unlink()
    data, has_groups, groups = data.partition(GROUPS)
    if has_groups:
        saved(groups, "comm_group.json")
    for rank, file in enumerate(data.split(FILES)):
        saved(traces.chakra_bytes(file.split(MESSAGES)) if MESSAGES in file else file, f"trace.{rank}.et")
    read_workload(Path("trace.0.et")).place(PLACEMENT)


def chakra_traces() -> Iterator[bytes]:
    node, work = traces.node, traces.node(1, traces.COMPUTE, name="work", micros=5, is_cpu_op=True, rf_id=1, ctrl=[9])
    send = node(2, traces.SEND, after=[1], comm_size=80, comm_dst=1, comm_tag=4)
    receive = node(2, traces.RECEIVE, ctrl=[1], comm_size=80, comm_src=0, comm_tag=4)
    yield FILES.join(MESSAGES.join([work, each]) for each in (send, receive))
    yield FILES.join(traces.chakra_bytes([each, work]) for each in (send, receive))
    listed = '[\'[{"pg_name": "2", "ranks": [], "group_size": 2}]\']'
    metadata = node(7, traces.METADATA, extra=traces.field(8, traces.field(1, listed)))
    for kind in range(10):
        nodes = [metadata, traces.collective(3, kind, 64, pg_name=str(kind % 3), comm_priority=1)]
        yield FILES.join([MESSAGES.join(nodes)] * 2) + GROUPS + b'{"1": [1, 0]}'


def parse_cdf(data: bytes) -> None:
    distribution = read_cdf(saved(data))
    assert 1 <= distribution.size_at(0) <= distribution.size_at(0.5) <= distribution.size_at(1 - 2**-53)


def distributions() -> Iterator[str]:
    yield (EXAMPLES / "mixed-sizes.cdf").read_text()
    yield "Sizes\nCDF;Size (KB)\n0,5;1,5\n1;2000\n"
    yield '"size","percent"\n"1,000,000",10%\n2MiB,100%\n'


GOAL = Target(parse_workload, goal_texts, (InputError,))
SIMAI = Target(parse_workload, simai_workloads, (InputError,))
HPCC = Target(parse_workload, hpcc_flows, (InputError,))
CSV = Target(parse_workload, tables, (InputError,))
MATRIX = Target(parse_workload, matrices, (InputError,))
CHAKRA = Target(parse_chakra, chakra_traces, (InputError,), is_text=False)
CDF = Target(parse_cdf, distributions, (InputError,))
