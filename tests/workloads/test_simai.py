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
    assert (read.ranks, read.traffic) == (5, {"tensor": 0, "data": 400})
    assert [word for word in ("1 more line", "no all_gpus", "send nothing") if word not in " ".join(read.notes)] == []
    text = simai("1 NONE 0 1 NONE 0 1 NONE 0 1", more="pp_comm 5033.0").replace("pp: 1", "pp: 2")
    assert "pp and pp_comm are ignored" in reading(saved(text)).notes[0]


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
