import pytest

from softmrc import InputError

from support.traces import delivered, play, reading, simai


def test_tensor_and_data_parallel_collectives_both_appear(saved):
    run = play(saved(simai("5 ALLREDUCE 6000 5 ALLGATHER 2000 5 ALLREDUCE 90000 100", gpus=6)))
    tensor = {(rank, rank ^ 1): 7000 for rank in range(6)}
    assert delivered(run) == tensor | {(rank, (rank + 2) % 6): 120_000 for rank in range(6)}
    job = run.result.jobs[0]
    expected = {"tensor": 42_000, "data": 720_000}
    assert {kind: each.fabric_bytes for kind, each in job.traffic.items()} == job.input.bytes_by_kind == expected


def test_expert_groups(saved):
    run = play(saved(simai("0 ALLTOALL_EP 2000 0 NONE 0 0 REDUCESCATTER_DP_EP 600 0", ep=2, gpus=8)))
    assert delivered(run) == {(rank, rank ^ bit): size for rank in range(8) for bit, size in ((2, 1000), (4, 300))}


def test_only_weight_gradients_overlap_with_compute(saved):
    slow = "0 NONE 0 500000 NONE 0 0 NONE 0 0"
    assert play(saved(simai(slow, "0 NONE 0 0 NONE 0 0 ALLREDUCE 900000 0"))).result.time_us == 500
    assert play(saved(simai(slow, "0 NONE 0 0 ALLREDUCE 900000 0 NONE 0 0"))).result.time_us > 536


def test_checkpoints_run_forward_again(saved):
    rows = [f"{1000 * 10**row} NONE 0 0 NONE 0 0 NONE 0 0" for row in range(4)]
    assert play(saved(simai(*rows, more="checkpoints: 2 0 1 checkpoint_initiates: 1 3"))).result.time_us == 1111 + 110


def test_sizes_are_exact_from_nothing_to_very_many(saved):
    result = play(saved(simai("2000 ALLREDUCE 0 0 NONE 0 0 ALLTOALL 0 0"))).result
    assert (result.time_us, result.jobs[0].bytes) == (2, 0)
    assert play(saved(simai("0 ALLREDUCE 1 0 NONE 0 0 NONE 0 0"))).result.jobs[0].bytes == 4
    assert reading(saved(simai(f"0 ALLGATHER {2**36 + 1} 0 NONE 0 0 NONE 0 0"))).traffic == {"tensor": 2**37 + 2}


def test_older_headers_take_the_jobs_gpus_and_what_is_left_out_is_said(saved):
    read = reading(saved("MICRO\n1\nm -1 1 ALLREDUCE 8 1 NONE 0 1 ALLGATHER 100 1\nsurplus\n"), gpus="0-4")
    assert (read.ranks, read.traffic) == (5, {"data": 400})
    assert [word for word in ("1 more line", "no all_gpus", "left out") if word not in " ".join(read.notes)] == []
    text = simai("1 NONE 0 1 NONE 0 1 NONE 0 1", more="pp_comm 5033.0").replace("pp: 1", "pp: 2")
    assert "pp and pp_comm are ignored" in reading(saved(text)).notes[0]


def policy(name, *rows):
    return f"{name}\n{len(rows)}\n" + "".join(f"l -1 {row}\n" for row in rows)


def test_micro_issues_one_collective_and_computes_nothing(saved):
    rows = (f"100000 ALLGATHER 64 100000 NONE 0 100000 ALLREDUCE {size} 0" for size in (10_000, 30_000))
    result = play(saved(policy("MICRO", *rows)), gpus="0-3").result
    assert (result.jobs[0].bytes, result.time_us < 100) == (60_000, True)
    assert "3 of its collectives are left out" in result.warnings[0]


def test_data_does_a_weight_gradient_first_and_needs_no_input_gradient_of_the_first_row(saved):
    alone = play(saved(policy("DATA", "0 NONE 0 0 NONE 0 0 ALLREDUCE 4096 0")), gpus="0-3").result.time_us
    row = "100000 ALLREDUCE 64 1000000 ALLTOALL 64 100000 ALLREDUCE 4096 0"
    result = play(saved(policy("DATA", row, row)), gpus="0-3").result
    assert (result.jobs[0].bytes, result.time_us) == (2 * 6 * 4096, pytest.approx(1400 + alone, abs=1))


@pytest.mark.parametrize(("weight_time", "collectives"), [(0, 3), (500, 2)])
def test_model_hides_an_input_gradients_collective_behind_its_own_rows_weight_gradient(saved, weight_time, collectives):
    alone = play(saved(policy("MODEL", "0 ALLREDUCE 4096 0 NONE 0 0 NONE 0 0")), gpus="0-3").result.time_us
    row = f"1000 ALLREDUCE 4096 100000 ALLREDUCE 4096 {1000 * weight_time} ALLREDUCE 9000 0"
    result = play(saved(policy("MODEL", row, row)), gpus="0-3").result
    assert result.jobs[0].bytes == 3 * 6 * 4096
    assert result.time_us == pytest.approx(202 + 2 * weight_time + collectives * alone, abs=2)


def test_model_computes_a_weight_gradient_that_has_nothing_to_hide(saved):
    row = "1000 NONE 0 10000 NONE 0 100000 NONE 0 0"
    assert play(saved(policy("MODEL", row, row)), gpus="0-3").result.time_us == 222


@pytest.mark.parametrize(("name", "kind"), [("MICRO", "data"), ("DATA", "data"), ("MODEL", "tensor")])
def test_the_plain_policies_span_all_the_gpus_whatever_the_header_says(saved, name, kind):
    header = f"{name} model_parallel_NPU_group: 2 ep: 2 all_gpus: 5"
    read = reading(saved(policy(header, "1 ALLGATHER_EP 100 1 NONE 0 1 ALLGATHER 100 1")))
    assert (read.ranks, read.traffic, "are ignored" in read.notes[0]) == (5, {kind: 400}, True)


def test_hybrid_transformer_recomputes_nothing(saved):
    rows = ["1000000 NONE 0 1000 NONE 0 1000 NONE 0 0"] * 2
    text = simai(*rows, more="checkpoints: 1 0 checkpoint_initiates: 1 1").replace("_FWD_IN_BCKWD", "")
    result = play(saved(text)).result
    assert (result.time_us, "checkpoints are ignored" in result.warnings[0]) == (2004, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ALLREDUCE", "ALREDUCE", "line 3: expected a collective, not 'ALREDUCE'; did you mean 'ALLREDUCE'"),
        (" 64 ", " ", "line 3: expected row 1 of 1, with 12 fields"),
        (" 64 ", " -64 ", "line 3: expected a size in bytes"),
        ("group: 2", "group: 3", "is 3, which must divide all_gpus, 4"),
        ("group: 2", "group: 0", "line 1: model_parallel_npu_group must be above 0"),
        ("all_gpus: 4", "all_gpus: 64", "it needs 64 GPUs, but the job has only 16"),
        ("all_gpus: 4", "checkpoint_initiates: 1 0", "expected the header's checkpoints"),
        ("TRANSFORMER_FWD_IN_BCKWD", "DLRM", "line 1: the policy 'HYBRID_DLRM' is not supported; expected one of"),
    ],
)
def test_a_malformed_workload_is_refused(saved, old, new, message):
    with pytest.raises(InputError, match=message):
        reading(saved(simai("1 ALLREDUCE 64 1 NONE 0 1 NONE 0 1").replace(old, new)))
