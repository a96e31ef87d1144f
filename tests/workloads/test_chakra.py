import gzip
import json
import struct

import pytest

from softmrc import InputError

from support import traces
from support.traces import (
    ALL_REDUCE,
    ALL_TO_ALL,
    COMPUTE,
    RECEIVE,
    SEND,
    chakra,
    collective,
    delivered,
    field,
    node,
    play,
    reading,
)

SIZE = 1_200_003


@pytest.mark.parametrize(
    ("comm_type", "total"),
    [
        (0, 4 * SIZE),
        (1, 2 * SIZE),
        (2, 6 * SIZE),
        (3, 2 * SIZE),
        (4, 800_002),
        (5, 2 * SIZE),
        (6, 2 * SIZE),
        (7, 2 * SIZE),
        (8, 2 * SIZE),
        (9, 0),
    ],
)
def test_each_collective_delivers_what_was_announced(tmp_path, comm_type, total):
    job = play(chakra(tmp_path, [[collective(0, comm_type, SIZE)]] * 3)).result.jobs[0]
    assert (job.flows.failed, job.bytes, job.input.bytes) == (0, total, total)


def test_a_trace_with_no_zero_byte_is_not_taken_for_the_text_in_it(saved):
    path = saved(traces.chakra_bytes([field(2, "\nsrc,dst,size\n") + field(3, COMPUTE) + field(7, 9)]))
    assert play(path).result.time_us == 9


def test_a_barrier_holds_each_rank_for_the_slowest(tmp_path):
    ranks = [
        [
            node(0, COMPUTE, micros=before),
            collective(1, traces.BARRIER, 0, after=[0]),
            node(2, COMPUTE, micros=after, after=[1]),
        ]
        for before, after in ((100, 0), (0, 0), (0, 100))
    ]
    assert 200 < play(chakra(tmp_path, ranks)).result.time_us < 220


def test_collectives_of_no_bytes_and_of_very_many(tmp_path):
    ranks = [[node(0, COMPUTE, micros=7), collective(1, ALL_REDUCE, 0, after=[0])]] * 2
    result = play(chakra(tmp_path, ranks)).result
    assert (result.finished, result.time_us, result.jobs[0].bytes) == (True, 7, 0)
    assert reading(chakra(tmp_path, [[collective(0, ALL_REDUCE, 2**36 + 1)]] * 3)).traffic == {"all-reduce": 2**38 + 4}


def test_an_all_to_all_may_be_uneven(tmp_path):
    run = play(chakra(tmp_path, [[collective(0, ALL_TO_ALL, size)] for size in (1000, 0)]))
    assert delivered(run) == {(0, 1): 500}


def test_the_cpu_and_the_gpu_each_do_one_thing_at_a_time(tmp_path):
    nodes = [node(5, COMPUTE, micros=1, ctrl=[3, 99]), node(1, COMPUTE, micros=10), node(2, COMPUTE, micros=20)]
    nodes.append(node(3, traces.COLLECTIVE, micros=35, is_cpu_op=True, rf_id=1, ctrl=[5]))
    result = play(chakra(tmp_path, [nodes])).result
    assert (result.time_us, len(result.warnings)) == (36, 3)


def launch(number, *after):
    return node(number, COMPUTE, micros=1, after=after, is_cpu_op=True, stream=0)


def kernel(number, micros, stream, *after):
    return node(number, COMPUTE, micros=micros, after=after, is_cpu_op=False, stream=stream)


@pytest.mark.parametrize(("stream", "time"), [(20, 1002), (7, 2001), ("7", 2001)])
def test_streams_overlap_and_each_runs_one_kernel_at_a_time(tmp_path, stream, time):
    nodes = [launch(1), kernel(2, 1000, 7, 1), launch(3, 1), kernel(4, 1000, stream, 3)]
    assert play(chakra(tmp_path, [nodes])).result.time_us == time


@pytest.mark.parametrize("ids", [(1, 2, 3, 4, 5, 6), (6, 5, 4, 3, 2, 1), (1, 9, 2, 8, 3, 7)])
def test_a_collective_takes_its_turn_on_its_stream_in_the_order_of_the_launches(tmp_path, ids):
    alone = play(chakra(tmp_path, [[collective(0, ALL_REDUCE, 9000)]] * 2)).result.time_us
    first, before, second, middle, third, after = ids
    nodes = [launch(first), kernel(before, 100, 7, first), launch(second, first), launch(third, second)]
    nodes += [kernel(after, 30, 7, third), collective(middle, ALL_REDUCE, 9000, after=[second], stream=7)]
    run = play(chakra(tmp_path, [nodes[::-1]] * 2))
    assert {flow.started_at for flow in run.flows} == {101_000_000}
    assert run.result.time_us == pytest.approx(131 + alone, abs=0.1)


def test_a_kernel_that_waits_for_another_stream_holds_up_its_own(tmp_path):
    nodes = [launch(1), kernel(2, 100, 20, 1), launch(3, 1), kernel(4, 10, 7, 3, 2), launch(5, 3), kernel(6, 50, 7, 5)]
    assert play(chakra(tmp_path, [nodes])).result.time_us == 161


def test_tflops_times_the_nodes_that_have_only_a_count_of_operations(tmp_path):
    path = chakra(tmp_path, [[node(1, COMPUTE, num_ops=2 * 10**12), node(2, COMPUTE, micros=5, num_ops=10**15)]])
    assert "set the job's tflops" in reading(path).notes[0]
    result = play(path, tflops=1000).result
    assert (result.time_us, result.warnings) == (2005, [])
    assert "tflops is ignored" in reading(chakra(tmp_path, [[node(1, COMPUTE, micros=5)]]), tflops=1).notes[0]
    with pytest.raises(InputError, match="node 1 takes more than a day at this rate"):
        reading(chakra(tmp_path, [[node(1, COMPUTE, num_ops=10**18)]]), tflops=1)


def test_numbers_may_have_any_width_and_unknown_fields_are_skipped(tmp_path):
    size = field(10, field(1, "comm_size") + traces.varint(21 << 3 | 1) + struct.pack("<Q", 5000))
    peer = field(10, field(1, "comm_dst") + field(15, 2))  # zigzag
    ranks = [[node(0, SEND, name=b"\xff", extra=size + peer + field(77, "new"))], [node(0, RECEIVE, comm_src=0)]]
    assert delivered(play(chakra(tmp_path, ranks))) == {(0, 1): 5000}


@pytest.mark.parametrize("where", ["key", "beside", "metadata"])
def test_process_groups(tmp_path, saved, where):
    groups = {"1": [0, 2], "2": [1, 3]}
    listed = json.dumps([{"pg_name": name, "ranks": ranks} for name, ranks in groups.items()])
    about = [node(9, traces.METADATA, extra=field(8, field(1, str([listed]))))] * (where == "metadata")
    ranks = [[*about, collective(0, ALL_REDUCE, 1000 * (1 + rank % 2), pg_name=str(1 + rank % 2))] for rank in range(4)]
    side = saved(json.dumps(groups).encode("utf-16"), "trace.json" if where == "beside" else "other")
    run = play(chakra(tmp_path, ranks), **{"groups": str(side)} if where == "key" else {})
    assert delivered(run) == {(0, 2): 1000, (2, 0): 1000, (1, 3): 2000, (3, 1): 2000}


def test_a_trace_is_named_by_any_file_its_prefix_or_its_directory_and_may_be_gzipped(tmp_path):
    first = chakra(tmp_path, [[collective(0, ALL_REDUCE, 10)]] * 11)
    (tmp_path / "trace.0.et.gz").write_bytes(gzip.compress(first.read_bytes()))
    (tmp_path / "trace.1.et").write_bytes(gzip.compress(first.read_bytes()))
    first.unlink()
    for name in ("trace.0.et.gz", "trace.10.et", "trace", "."):
        assert reading(tmp_path / name).traffic == {"all-reduce": 200}


@pytest.mark.parametrize("name", ["trace", "trace.0.et", "trace.2.et"])
@pytest.mark.parametrize("missing", range(3))
def test_a_missing_rank_is_named(tmp_path, saved, missing, name):
    saved('{"1": [0, 1, 2]}', "comm_group.json")
    chakra(tmp_path, [[collective(0, ALL_REDUCE, 10, pg_name="1")]] * 3).with_name(f"trace.{missing}.et").unlink()
    with pytest.raises(InputError, match=rf"rank {missing}'s file is missing; expected .*trace\.{missing}\.et"):
        reading(tmp_path / name)


@pytest.mark.parametrize(
    ("ranks", "message"),
    [
        (
            [[node(1, COMPUTE, name="a", after=[2]), node(2, COMPUTE, name="b", after=[1])]],
            r"rank 0 has a dependency cycle: 'a' \(id 1\) requires 'b' \(id 2\)",
        ),
        ([[], [node(1, RECEIVE, name="r", comm_src=0)]], "rank 1: nobody sends to the receive 'r'"),
        ([[node(1, SEND, comm_size=1)]], "offset 8: rank 0: node 1 names no peer; expected comm_dst"),
        ([[node(1, SEND, comm_size=1, comm_dst=1)]], "rank 1's file is missing"),
        ([[node(1, COMPUTE, after=[7])]], "node 1 depends on node 7, but the file ends without it"),
        ([[node(1, COMPUTE), node(1, COMPUTE)]], "has the id of an earlier one"),
        ([[collective(1, ALL_REDUCE, -5)]], "has a comm_size of -5"),
        ([[collective(1, ALL_REDUCE, 5, pg_name="4")]], "is in group '4', but no such group is defined"),
        ([[collective(1, ALL_REDUCE, 5, name="g")], []], "rank 1 never joins the all-reduce 'g'"),
        ([[collective(1, ALL_REDUCE, 5)], [collective(1, ALL_REDUCE, 6)]], "rank 0 has 5 bytes, but 1 of rank 1 has 6"),
        (
            [
                [collective(1, 0, 5), collective(2, 2, 5, after=[1])],
                [collective(1, 0, 5, after=[2]), collective(2, 2, 5)],
            ],
            "rank 0 waits in the all-reduce 1; rank 1 waits in the all-gather 2",
        ),
        ([[b"\x12\x7f"]], "offset 8: expected Chakra's node, but it is not valid"),
        ([[b"\x7b" * 50_000]], "offset 8: expected Chakra's node"),
    ],
    ids=range(13),
)
def test_a_trace_that_cannot_run_is_refused(tmp_path, ranks, message):
    with pytest.raises(InputError, match=message):
        reading(chakra(tmp_path, ranks))


def test_a_file_cut_short_anywhere_is_refused(tmp_path):
    first = chakra(tmp_path, [[node(0, COMPUTE), collective(1, ALL_REDUCE, 10)]] * 2)
    whole = first.read_bytes()
    for length in range(len(whole)):
        first.write_bytes(whole[:length])
        with pytest.raises(
            InputError, match=r"offset \d+: the file is (empty|cut short); expected|Is its file cut short"
        ):
            reading(first)


def test_a_group_may_give_its_ranks_as_text_or_with_a_point(tmp_path, saved):
    path = chakra(tmp_path, [[collective(0, ALL_REDUCE, 10, pg_name="1")]] * 2 + [[]])
    assert delivered(play(path, groups=str(saved('{"1": ["0", 1.0]}')))) == {(0, 1): 10, (1, 0): 10}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"1": [0], "2": [0, 1.5]}', "group '2': '1.5' is no rank"),
        ('{"1": [null]}', "group '1': 'null' is no rank"),
        ('{"1": [3, 3]}', "group '1': it has rank 3 twice"),
        ('{"1": "0-3"}', "group '1': this is no list of ranks"),
        ('{"1": [0,', "not valid JSON"),
        ("[]", ""),
    ],
)
def test_a_bad_file_of_groups_is_refused(tmp_path, saved, text, cause):
    with pytest.raises(InputError, match=f"{cause}.*expected an object like"):
        reading(chakra(tmp_path, [[]]), groups=str(saved(text)))


@pytest.mark.parametrize("first", [0, 5])
def test_a_trace_with_no_metadata_does_not_lose_its_first_node(saved, first):
    message = traces.collective(first, traces.ALL_REDUCE, 100)
    with pytest.raises(InputError, match="offset 0: expected Chakra's metadata, not a node"):
        reading(saved(traces.varint(len(message)) + message, "trace.0.et"))


def test_a_group_that_claims_a_vast_size_costs_nothing(tmp_path):
    listed = ", ".join(f'{{"pg_name": "{name}", "ranks": [], "group_size": {10**30}}}' for name in range(1, 2000))
    metadata = traces.node(0, traces.METADATA, extra=traces.field(8, traces.field(1, f"['[{listed}]']")))
    with pytest.raises(InputError, match="rank 2's file is missing"):
        reading(traces.chakra(tmp_path, [[metadata, traces.collective(1, traces.ALL_REDUCE, 8, pg_name="7")]] * 2))
