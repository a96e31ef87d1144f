import pytest

from softmrc import InputError
from softmrc.engines.run import run_in_full
from softmrc.fabric.readers.htsim import read_topology
from softmrc.workloads.readers import htsim
from softmrc.workloads.traces.placed import Placement

from support.runs import EXAMPLES, fault, scenario

TOPO = (EXAMPLES / "leaf-spine.topo").read_text()
LOOKAHEAD = 500_000


def read_matrix(path, gpus):
    return htsim.read_matrix(path).place(Placement(gpus, None, None, 1, 1, LOOKAHEAD))


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return tmp_path / "file"

    return save


@pytest.fixture
def play(saved):
    def play(*lines, faults=(), transport=None, **job):
        header = f"Nodes 8\nConnections {sum('->' in line for line in lines)}\n"
        path = saved(header + "\n".join(lines))
        return run_in_full(scenario([{"pattern": "file", "path": str(path), **job}], faults, **transport or {}))

    return play


def test_a_trigger_acts_at_once_on_its_own_gpu_and_a_lookahead_later_on_another(play):
    first, same, other = play(
        "0->1 id 1 start 2.5 size 9000 send_done_trigger 1",
        "0->2 id 2 trigger 1 size 9000 send_done_trigger 2",
        "3->4 id 3 trigger 2 size 9000",
        "trigger id 1 oneshot",
        "trigger id 2 oneshot",
    ).flows
    assert (first.started_at, same.started_at) == (2_500_000, first.ended_at)
    assert other.started_at == same.ended_at + LOOKAHEAD


def test_a_receive_trigger_fires_before_the_sender_knows(play):
    first, second = play(
        "0->1 start 0 size 9000 recv_done_trigger 1", "1->2 trigger 1 size 1", "trigger id 1 oneshot"
    ).flows
    assert 0 < second.started_at < first.ended_at


def test_a_barrier_waits_for_all_and_a_multishot_releases_one_at_a_time(play):
    signals = ("0->1 start 0 size 1 send_done_trigger 1", "2->3 start 50 size 1 send_done_trigger 1")
    waiting = ("4->5 trigger 1 size 1", "6->7 trigger 1 size 1")
    early, late, *released = play(*signals, *waiting, "trigger id 1 barrier count 2").flows
    assert [flow.started_at - LOOKAHEAD for flow in released] == [late.ended_at] * 2
    early, late, *released = play(*signals, *waiting, "trigger id 1 multishot").flows
    assert [flow.started_at - LOOKAHEAD for flow in released] == [early.ended_at, late.ended_at]


def test_flows_behind_a_failed_one_are_reported_and_not_waited_for(play):
    lines = ("0->1 start 0 size 1 send_done_trigger 7", "2->3 trigger 7 size 1", "trigger id 7 oneshot")
    result = play(*lines, faults=[fault("gpu1/port*", "down")]).result
    assert [left.reason for left in result.unfinished] == [
        "the peer stopped answering",
        "never started: trigger 7 did not release it",
    ]


def test_each_line_is_a_fresh_qp_unless_it_is_a_message_and_ranks_follow_the_jobs_gpus(play):
    lines = (
        "0->1 id 1 start 0 size 900000",
        "0->1 id 2 start 0 size 1",
        "0->1 id 1 start 0 size 1 msg 2",
        "7->7 start 0 size 1",
    )
    run = play(*lines, gpus="40-47")
    assert run.result.finished
    assert run.flows[1].ended_at < run.flows[0].ended_at <= run.flows[2].ended_at
    assert [(record.source, record.destination) for record in run.flows[2:]] == [(40, 41), (47, 47)]


@pytest.mark.parametrize(("unit", "start"), [("ps", "1000000000"), ("NS", "1e6"), ("us", "1000"), (None, "1000")])
def test_starts_are_in_the_jobs_unit(play, unit, start):
    run = play(f"0->1 start {start} size 1", start_unit=unit)
    assert (run.flows[0].started_at, run.result.warnings) == (10**9, [])


def test_a_start_that_may_be_picoseconds_is_questioned_unless_the_job_settles_it(play):
    run = play("0->1 start 0 size 1", "2->3 start 250000 size 1")
    assert run.flows[1].started_at == 250_000 * 10**6
    assert "start 250000 on line 4" in run.result.warnings[0]
    assert 'start_unit = "ps"' in run.result.warnings[0]
    assert play("2->3 start 250000 size 1", start_unit="us").result.warnings == []
    with pytest.raises(InputError, match=r'line 3: start 100000000000 is more than a day.*start_unit = "ps"'):
        play("0->1 start 100000000000 size 1")
    assert play("0->1 start 100000000000 size 1", start_unit="ps").flows[0].started_at == 10**11


def test_a_flow_of_size_0_takes_its_share_until_the_others_have_ended(play):
    (alone,) = play("1->3 start 0 size 2000000").flows
    run = play("0->3 start 0 size 0", "1->3 start 0 size 2000000")
    endless, finite = run.flows
    assert 1.7 < finite.duration / alone.duration < 2.2
    assert finite.ended_at < endless.ended_at < 1.5 * finite.ended_at
    assert (endless.delivered, run.result.finished) == (endless.size, True)
    assert "size 0 means an endless flow" in run.result.warnings[0]


def test_an_endless_flow_sends_at_the_full_rate_for_the_jobs_duration(play):
    (endless,) = play("0->3 start 0 size 0", duration="50us").flows
    (finite,) = play(f"0->3 start 0 size {endless.size}").flows
    assert 50 < endless.ended_at / 10**6 < 80
    assert endless.duration == pytest.approx(finite.duration, rel=0.02)


@pytest.mark.parametrize("broken", [0, 2])
def test_a_failure_ends_an_endless_flow_or_the_wait_for_another(play, broken):
    lines = ("0->1 start 0 size 0", "2->3 start 0 size 1")
    run = play(*lines, faults=[fault(f"gpu{broken + 1}/port*", "down")], transport={"give_up": "100us"})
    assert [(left.src, left.reason) for left in run.result.unfinished] == [(broken, "the peer stopped answering")]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["0->1 start 0 size 0"], "line 3: size 0 means an endless flow.*jobs.0.duration"),
        (["0->1 start 0 size 0", "1->2 trigger 1 size 1", "trigger id 1 oneshot"], "with triggers.*jobs.0.duration"),
        (["0->1 start 0 size 0 send_done_trigger 1", "trigger id 1 oneshot"], "line 3: .*never signals a trigger"),
    ],
)
def test_endless_flows_that_nothing_would_stop_are_refused(play, lines, message):
    with pytest.raises(InputError, match=message):
        play(*lines)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_files_read_the_same_however_they_were_saved(saved, encoding):
    def untidy(text):
        return text.upper().replace(" ", " \t").replace("\n", "\r\n\r\n").strip()

    def flows(path):
        return [(flow.source, flow.destination, flow.size, flow.start) for flow in read_matrix(path, range(16)).flows]

    assert flows(saved(untidy((EXAMPLES / "ring.cm").read_text()), encoding)) == flows(EXAMPLES / "ring.cm")
    assert read_topology(saved(untidy(TOPO), encoding)) == read_topology(EXAMPLES / "leaf-spine.topo")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0->9 start 0 size 1", "line 3: there is no host 9; they are numbered from 0 to 3"),
        ("0->1 start 0", "line 3: the connection has no size"),
        ("0->1 size 5", "line 3: a connection needs either 'start T'"),
        ("0->1 start 0 size 2e6", "line 3: size takes a whole number in plain digits, not '2e6'"),
        ("0->1 start 5us size 1", "line 3: start takes a number of microseconds"),
        ("0->1 start 0 szie 1", "line 3: a connection has no attribute 'szie'; did you mean 'size'"),
        ("0->1 start 0 size", "line 3: size takes a whole number in plain digits, not nothing"),
        ("0-1 start 0 size 1", "line 3: .* is not a connection like"),
        ("0->1 trigger 4 size 1", "line 3: trigger 4 is never declared"),
        ("0->1 start 0 size 1\ntrigger id 1 oneshoot", "line 4: .*did you mean 'oneshot'"),
        ("0->1 start 0 size 1\ntrigger id 1 barrier", "line 4: a barrier's count takes a whole number"),
        ("0->1 start 0 size 1\n1->2 start 0 size 1", "line 2: the header promises 1 connections, but the file has 2"),
        ("0->1 id 1 start 0 size 1\n1->2 id 1 start 0 size 1", "line 4: id 1 was used on line 3"),
        ("failure switch_type AGG switch_id 0 link_id 0", "line 3: .*give a fault instead"),
    ],
)
def test_a_malformed_matrix_is_refused_by_line(saved, line, message):
    with pytest.raises(InputError, match=message):
        read_matrix(saved(f"Nodes 4\nConnections 1\n{line}\n"), range(4))


def test_a_matrix_needs_its_header_and_enough_gpus(saved):
    with pytest.raises(InputError, match="is not an htsim matrix"):
        read_matrix(saved("hello\n"), range(4))
    with pytest.raises(InputError, match="line 3: the matrix is for 16 nodes, but there are only 4"):
        read_matrix(EXAMPLES / "ring.cm", range(4))
