import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softmrc import InputError
from softmrc.workloads.traces import graph_program

from support.runs import fault
from support.traces import delivered, goal, play, reading

US = 10**6


@pytest.mark.parametrize(
    ("text", "time_us"),
    [
        ("a: calc 1000; b: calc 2000", 3),
        ("a: calc 1000; b: calc 2000 cpu 1", 2),
        ("b requires a; a: calc 1000; b: calc 2000 cpu 1", 3),
        ("a: calc 1000; b: calc 4000 cpu 1; c: calc 5000 cpu 2; b requires a; c irequires b", 6),
        ("calc 3600000000000", 3600e6),
        ("; ".join(f"l{n}: calc 1; l{n + 1} requires l{n}" for n in range(5000)) + "; l5000: calc 0", 5),
        ("", 0),
    ],
    ids=range(7),
)
def test_a_trace_with_no_communication_takes_its_compute_time(saved, text, time_us):
    result = play(saved(goal(text, ""))).result
    assert (result.finished, result.time_us, result.packets.data) == (True, time_us, 0)


def test_a_send_waits_for_what_it_requires_and_for_its_cpu_but_does_not_hold_it(saved):
    text = "w: calc 9000; a: send 1b to 1; b: send 2b to 1; c: send 3b to 1 cpu 1; b irequires w; c irequires w"
    run = play(saved(goal(text, "")))
    assert {flow.size: flow.started_at for flow in run.flows} == {1: 0, 2: 9 * US, 3: 0}
    assert "no receive matches 3 of its sends, such as a of rank 0" in run.result.warnings[0]


def test_messages_match_by_tag_and_do_not_overtake(saved):
    sender = "big: send 900000b to 1 tag 1; small: send 1b to 1 tag 1; other: send 2b to 1 tag 2"
    receiver = "first: recv 900000b from 0 tag 1; second: recv 1b from 0 tag 1; x: send 7b to 2; x requires first"
    flows = {flow.size: flow for flow in play(saved(goal(sender, receiver, "")), transport={"qps": 4}).flows}
    assert flows[7].started_at > 900_000 * 8 * US // 200_000


def test_a_wildcard_takes_the_first_to_arrive(saved):
    early, late = "s: send 1b to 0 tag 5", "w: calc 50000; s: send 1b to 0 tag 6; s requires w"
    root = "a: recv 1b from -1 tag -1; b: recv 1b from 1 tag -1; x: send 9b to 2; b requires a; x requires a"
    run = play(saved(goal(root, late, early)))
    assert run.result.finished
    assert run.flows[0].started_at < 10 * US < 50 * US < run.result.time_us * US


def test_a_race_that_only_the_real_network_loses_ends_and_names_the_receive(saved):
    root = "a: recv 1b from -1; b: recv 1b from 1; b requires a"
    text = goal(root, "w: calc 20000; s: send 1b to 0; s requires w", "s: send 1b to 0")
    result = play(saved(text), faults=[fault("gpu2/port*", "down", duration="100us")]).result
    assert not result.finished
    assert "as they wait for each other; rank 0 waits in the receive b (from rank 1, tag 0)" in result.warnings[-1]


@pytest.mark.parametrize("kind", ["mrc", "roce"])
def test_ranks_behind_a_failed_message_are_reported(saved, kind):
    text = goal("s: send 9b to 1", "r: recv 9b from 0", "calc 5")
    result = play(saved(text), faults=[fault("gpu1/port*", "down")], transport={"kind": kind}).result
    assert (result.finished, len(result.unfinished)) == (False, 1)
    assert "2 of its ranks never finished, for want of the flows that failed" in result.warnings[-1]


def test_both_rank_layouts(saved):
    path = saved(goal("a: send 5000b to 1 nic 2; b: send 70b to 1; b requires a", "a: recv 5000b from 0 nic 2"))
    assert delivered(play(path)) == {(2, 5): 5000, (0, 3): 70}
    assert delivered(play(path, gpus_per_rank=4)) == {(2, 6): 5000, (0, 4): 70}
    assert delivered(play(path, gpus_per_rank=1)) == {(0, 1): 5070}
    with pytest.raises(InputError, match=r"2 ranks of 3 GPUs each, but the job has only 4 GPUs.*gpus_per_rank = 1"):
        reading(path, gpus="0-3")


def test_traffic_within_a_domain_stays_off_the_fabric(saved):
    path = saved(
        goal("a: send 1000000b to 1; b: send 1000000b to 1; c: send 5b to 2", "recv 1b from 0; recv 1b from 0", "")
    )
    job = play(path, scale_up=2, scale_up_rate="800G").result.jobs[0]
    assert job.traffic["point-to-point"].model_dump() == {"fabric_bytes": 5, "scale_up_bytes": 2_000_000}
    assert (job.bytes, job.time_us) == (5, 23)


def test_a_long_trace_records_each_pair_as_one_flow(saved, monkeypatch):
    path = saved(goal("; ".join(["send 5000b to 1"] * 9), "; ".join(["recv 5000b from 0"] * 9)))
    apart = play(path)
    monkeypatch.setattr(graph_program, "_MOST_FLOWS_APART", 8)
    merged = play(path)
    assert (len(apart.flows), len(merged.flows), delivered(merged)) == (9, 1, {(0, 1): 45_000})
    assert merged.result.time_us == apart.result.time_us


def test_comments_and_braces_may_be_anywhere(saved):
    text = """/* rank 9 {
    */ num_ranks 2 // two
    rank 1 { recv 8 b from 0 nic 0 tag 3 }
    rank 0
    {  # by hand
      go : SEND /* eight */ 8B TO 1 TAG 3
      twin: calc 1
      twin: calc 1
    }"""
    assert delivered(play(saved(text))) == {(0, 1): 8}


@pytest.mark.parametrize(
    ("ranks", "message"),
    [
        (
            ["", "z: calc 1; a: calc 1; b: calc 1; z requires a; a requires b; b irequires a"],
            "rank 1 has a dependency cycle: a requires b, which requires a;",
        ),
        (["a: calc 1; a requires a"], "rank 0 has a dependency cycle: a requires a;"),
        (
            ["s: send 1b to 1 tag 1", "r: recv 1b from 0 tag 2"],
            r"rank 1: nobody sends to the receive r \(from rank 0, tag 2\)",
        ),
        (
            ["s: send 1b to 1", "p: recv 1b from -1; q: recv 1b from -1"],
            "receive q .* 2 receives like it have 1 to share",
        ),
        (
            ["r: recv 1b from 1; s: send 1b to 1; s requires r", "q: recv 1b from 0; s: send 1b to 0; s requires q"],
            "rank 0 waits in the receive r .*; rank 1 waits in the receive q",
        ),
        (["a: calc 1; a requires b"], "line 4: rank 0 has no operation labelled 'b'"),
        (["a: calc 1; a: calc 2; b: calc 1; b requires a"], "line 4: rank 0 has the label a twice"),
        (["a: send 1b to 1"], "line 3: there is no rank 1"),
        (["a: send 1 to 0"], "line 3: expected a line like 'send 4096b to 1'"),
        (["a: send 1b to -1"], "line 3: expected a rank, not '-1'"),
        (["a: calc 1.5"], "line 3: expected a time in nanoseconds, a whole number"),
        (["a: calc 1 cpu 65535"], "line 3: expected a number after cpu"),
        (["a: calc 1 gpu 1"], "line 3: expected tag, cpu or nic"),
        (["a: put 1b to 0"], "line 3: expected calc, send or recv"),
        (["/* never closed"], r"expected the '\*/' that ends the comment of line 3"),
        (["calc 80000000000000; calc 80000000000000"], "rank 0 would run for more than a day"),
    ],
    ids=range(16),
)
def test_a_trace_that_cannot_run_is_refused_by_its_labels_or_its_line(saved, ranks, message):
    with pytest.raises(InputError, match=message):
        reading(saved(goal(*ranks)))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 4, st.sampled_from([0, 1, 4096, 30_001])), min_size=1, max_size=20))
def test_any_trace_written_in_a_causal_order_ends_with_all_its_bytes(tmp_path_factory, messages):
    ranks = [["l0: calc 5"] for _ in range(3)]
    for source, destination, tag, nic, size in messages:
        for rank, text in ((source, f"send {size}b to {destination}"), (destination, f"recv {size}b from {source}")):
            step = len(ranks[rank])
            ranks[rank].append(f"l{step}: {text} tag {tag} nic {nic}; l{step} requires l{step - 1}")
    path = tmp_path_factory.mktemp("goal") / "file"
    path.write_text(goal(*("; ".join(lines) for lines in ranks)))
    assert delivered(play(path, transport={"qps": 2})).total() == sum(message[-1] for message in messages)
