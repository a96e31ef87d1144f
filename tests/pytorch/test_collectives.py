"""Every collective beside gloo's, and beside a local calculation."""

import functools
import itertools
import warnings

import pytest

from support.ranks import dist, needs_torch, on_ranks, torch

pytestmark = needs_torch

# Elements. These travel with the opening, in one lane, and in several; and none but 0 divides evenly.
SIZES = (0, 1, 1001, 9001, 150_001)
BITWISE = ("BAND", "BOR", "BXOR")


def values(rank, *shape, dtype=None, salt=0):
    """That rank's input, which any rank can make. They are small whole numbers, so that every result is exact."""
    seeded = torch.Generator().manual_seed(1000 * salt + rank)
    return torch.randint(0, 4, shape, generator=seeded).to(dtype or torch.float32)


def reduced(op, shares):
    combine = {
        **dict.fromkeys(("SUM", "AVG"), torch.add),
        "PRODUCT": torch.mul,
        "MIN": torch.minimum,
        "MAX": torch.maximum,
        "BAND": torch.bitwise_and,
        "BOR": torch.bitwise_or,
        "BXOR": torch.bitwise_xor,
    }[op]
    total = functools.reduce(combine, shares)
    return (total / len(shares)).to(total.dtype) if op == "AVG" else total


def same(one, other):
    torch.testing.assert_close(one, other, rtol=0, atol=0)


def strided(tensor):
    """The same values, with gaps between them."""
    return torch.zeros(*tensor.shape, 2, dtype=tensor.dtype)[..., 0].copy_(tensor)


def every_collective(rank, size, group, form):
    """The outputs, by name. `form` lays out each tensor."""
    me, count, root = rank.number, rank.count, rank.count - 1
    found = {}

    def own(salt=0, parts=1):
        return form(values(me, parts * size, salt=salt))

    def blank(parts=1):
        return form(torch.full((parts * size,), -1.0))

    def blanks():
        return [blank() for _ in range(count)]

    def each():
        return [own(salt) for salt in range(count)]

    dist.all_reduce(found.setdefault("all_reduce", own()), group=group)
    dist.broadcast(found.setdefault("broadcast", own()), root, group=group)
    dist.reduce(total := own(), root, group=group)
    found["reduce"] = total if me == root else None
    dist.all_gather(found.setdefault("all_gather", blanks()), own(), group=group)
    dist.all_gather_single(found.setdefault("all_gather_single", blank(count)), own(), group=group)
    dist.gather(own(), found.setdefault("gather", blanks() if me == root else None), root, group=group)
    dist.scatter(found.setdefault("scatter", blank()), each() if me == root else None, root, group=group)
    dist.reduce_scatter(found.setdefault("reduce_scatter", blank()), each(), group=group)
    dist.reduce_scatter_single(found.setdefault("reduce_scatter_single", blank()), own(parts=count), group=group)
    dist.all_to_all(found.setdefault("all_to_all", blanks()), each(), group=group)
    dist.all_to_all_single(found.setdefault("all_to_all_single", blank(count)), own(parts=count), group=group)
    dist.barrier(group)
    return found


@on_ranks(1, 2, 3, 4)
def test_every_collective_equals_gloos_whatever_the_size_and_layout(rank):
    gloo = dist.new_group(backend="gloo")
    assert (dist.get_backend(), dist.get_backend(gloo)) == ("mrc", "gloo")
    for size in SIZES:
        expected = every_collective(rank, size, gloo, torch.clone)
        same(expected["all_reduce"], sum(values(other, size) for other in range(rank.count)))
        same(every_collective(rank, size, None, torch.clone), expected)
        same(every_collective(rank, size, None, strided), expected)


@on_ranks(2, 3, 4)
def test_every_operation_on_every_dtype(rank):
    gloo = dist.new_group(backend="gloo")
    wholes = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
    floats = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
    ops = ("SUM", "AVG", "PRODUCT", "MIN", "MAX", *BITWISE)
    for dtype, name, size in itertools.product(wholes + floats, ops, (5, 33_000)):
        op, own = getattr(dist.ReduceOp, name), values(rank.number, size, dtype=dtype)
        if (dtype in floats and name in BITWISE) or (dtype, name) == (torch.bool, "AVG"):
            with pytest.raises(ValueError, match=f"ReduceOp.{name} is not defined on {dtype}"):
                dist.all_reduce(own, op)
            continue
        expected = reduced(name, [values(other, size, dtype=dtype) for other in range(rank.count)])
        dist.all_reduce(ours := own.clone(), op)
        same(ours, expected)
        if size == 5 and dtype != torch.int16 and (name != "AVG" or dtype in floats):
            dist.all_reduce(own, op, group=gloo)
            same(ours, own if dtype != torch.bool else own.view(torch.uint8) > 0)


@on_ranks(3)
def test_the_other_reducing_collectives_take_the_operations_too_and_spare_their_inputs(rank):
    for name, size in itertools.product(("AVG", "MAX", "PREMUL_SUM"), (3, 90_000)):
        shares = [values(other, 3, size, dtype=torch.float64) for other in range(3)]
        op = dist.ReduceOp.PREMUL_SUM(0.25) if name == "PREMUL_SUM" else getattr(dist.ReduceOp, name)
        expected = sum(shares) / 4 if name == "PREMUL_SUM" else reduced(name, shares)
        own = shares[rank.number].clone()
        dist.reduce_scatter_single(part := torch.empty(size, dtype=torch.float64), own, op)
        same((part, own), (expected[rank.number], shares[rank.number]))
        dist.reduce(own, 1, op)
        same(own, expected if rank.number == 1 else shares[rank.number])
        dist.all_reduce(own := shares[rank.number].clone(), op)
        same(own, expected)


@on_ranks(2, 3, 4)
def test_rounding_is_the_same_on_every_rank_and_on_two_the_same_as_gloos(rank):
    gloo = dist.new_group(backend="gloo")
    torch.manual_seed(rank.number)
    # The last takes each lane round the ring more than once.
    cases = [
        (torch.bfloat16, 100),
        (torch.float16, 70_001),
        (torch.complex64, 9),
        (torch.float32, 1_100_001 * rank.count),
    ]
    for dtype, size in cases:
        ours = torch.randn(size, dtype=dtype)
        dist.all_reduce(theirs := ours.clone(), group=gloo)
        dist.all_reduce(ours)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0 if rank.count == 2 else 16 * torch.finfo(dtype).eps)
        dist.broadcast(first := ours.clone(), 0, group=gloo)
        same(ours, first)


@on_ranks(2, 3, 4)
def test_uneven_splits(rank):
    me, ranks = rank.number, range(rank.count)

    def rows(sender, receiver):
        return (0, 7, 40_000, 1)[(2 * sender + receiver) % 4]

    def block(sender, receiver):
        return values(sender, rows(sender, receiver), 3, salt=receiver)

    sent, expected = [block(me, other) for other in ranks], [block(other, me) for other in ranks]
    output = torch.empty(sum(map(len, expected)), 3)
    dist.all_to_all_single(output, torch.cat(sent), list(map(len, expected)), list(map(len, sent)))
    same(output, torch.cat(expected))
    dist.all_to_all(outputs := [torch.empty_like(one) for one in expected], sent)
    same(outputs, expected)

    for lengths in ((2, 0, 5, 1), (3, 100_000, 0, 30_000)):
        dist.all_gather(outputs := [torch.empty(lengths[other]) for other in ranks], values(me, lengths[me]))
        same(outputs, [values(other, lengths[other]) for other in ranks])
        dist.reduce_scatter(output := torch.empty(lengths[me]), [values(me, lengths[other]) for other in ranks])
        same(output, sum(values(other, lengths[me]) for other in ranks))


@on_ranks(3)
def test_an_output_may_be_its_input_or_a_part_of_it(rank):
    me = rank.number
    for size, shift in itertools.product((4, 100_000), (0, 1)):
        wholes = [values(other, 3, size) for other in range(3)]
        place = (me + shift) % 3
        dist.all_gather_single((whole := wholes[me].clone()), whole[place])
        same(whole, torch.stack([wholes[other][(other + shift) % 3] for other in range(3)]))
        dist.reduce_scatter_single((whole := wholes[me].clone())[place], whole)
        same(whole[place], sum(wholes)[me])
        dist.all_to_all_single((whole := wholes[me].clone()), whole)
        same(whole, torch.stack([other[me] for other in wholes]))
        whole = wholes[me].clone()
        dist.gather(whole[shift], list(whole) if me == 0 else None, 0)
        same(whole, torch.stack([other[shift] for other in wholes]) if me == 0 else wholes[me])
        whole = wholes[me].clone()
        dist.scatter(whole[shift], list(whole) if me == 0 else None, 0)
        same(whole[shift], wholes[0][me])


@on_ranks(2)
def test_odd_tensors_are_left_as_usable_as_they_came(rank):
    expected = values(0, 2, 3, 4, 5) + values(1, 2, 3, 4, 5)
    own = values(rank.number, 2, 3, 4, 5)
    dist.all_reduce(laid_out := own.clone(memory_format=(torch.channels_last, torch.contiguous_format)[rank.number]))
    same(laid_out, expected)

    with torch.inference_mode():
        frozen = strided(own)
    dist.all_reduce(frozen)
    same(frozen, expected)

    weight = own.clone().requires_grad_()
    loss = (weight * weight).sum()
    dist.all_reduce(weight)
    loss.backward()
    same(weight.grad, 2 * expected)

    dist.all_reduce(plain := own.clone())
    plain.untyped_storage().resize_(0)  # as FSDP does
    dist.all_reduce(scalar := torch.tensor(1 + rank.number))
    assert scalar.item() == 3

    wave = torch.tensor([1 + 2j, 3 - 4j]) * (1 + rank.number)
    dist.reduce(total := wave.clone().conj(), 0)
    same(total, wave.conj() * (3 if rank.number == 0 else 1))
    dist.broadcast(tiny := own.to(torch.float8_e4m3fn), 1)
    same(tiny.float(), values(1, 2, 3, 4, 5))


@on_ranks(3)
def test_sparse_and_coalesced_forms_equal_gloos(rank):
    warnings.simplefilter("ignore", FutureWarning)
    found = []
    for group in (None, dist.new_group(backend="gloo")):
        sparse = (values(rank.number, 9, 4) * (torch.arange(9) < 4 * rank.number)[:, None]).to_sparse(1)
        dist.all_reduce(sparse, group=group)
        several = [values(rank.number, size) for size in (3, 20_000)]
        gathered = [[torch.empty_like(one) for one in several] for _ in range(3)]
        dist.all_gather_coalesced(gathered, several, group=group)
        dist.all_reduce_coalesced(several, group=group, async_op=True).wait()
        dist.all_gather_into_tensor(whole := torch.empty(9), several[0], group=group)
        dist.reduce_scatter_tensor(part := torch.empty(3), whole, group=group)
        found.append([sparse.to_dense(), several, gathered, whole, part])
    same(*found)


@on_ranks(3)
def test_objects(rank):
    me, things = rank.number, [None, {"text": "x" * 100_000}, (1, 2.5)]
    dist.all_gather_object(gathered := [0] * 3, things[me])
    assert gathered == things
    dist.broadcast_object_list(told := list(things) if me == 1 else [0] * 3, 1)
    assert told == things
    dist.gather_object(things[me], gathered := [0] * 3 if me == 2 else None, 2)
    assert gathered == (things if me == 2 else None)
    dist.scatter_object_list(given := [0], things if me == 0 else None, 0)
    assert given == [things[me]]
    if me == 0:
        dist.send_object_list(things, 2)
    elif me == 2:
        assert (dist.recv_object_list(received := [0] * 3, 0), received) == (0, things)


@on_ranks(3)
def test_collectives_in_flight_take_effect_in_the_order_of_their_calls(rank):
    small, large = torch.ones(2, dtype=torch.int64), strided(torch.ones(50_000, dtype=torch.int64))
    works = [dist.all_reduce(tensor, async_op=True) for _ in range(10) for tensor in (small, large)]
    # Enough to go round each inbox several times
    many = [torch.full((500,), float(number)) for number in range(600)]
    works += [dist.all_reduce(tensor, async_op=True) for tensor in many]
    (last,) = works[-1].get_future().wait()
    assert last is many[-1]
    assert all(work.wait() and work.is_completed() for work in reversed(works))
    assert set(small.tolist()) == set(large.tolist()) == {3**10}
    same(torch.stack(many)[:, -1], 3 * torch.arange(600.0))


@on_ranks(2)
def test_a_callback_may_wait_for_another_collective(rank):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    if rank.number == 1:
        rank.await_announcement("attached")
    chained = dist.all_reduce(torch.ones(1), async_op=True).get_future().then(again)
    rank.announce("attached")
    assert chained.wait().item() == 4


@on_ranks(4)
def test_subgroups_overlap_and_come_and_go(rank):
    memberships = [*itertools.combinations(range(4), 2), (0, 2, 3), (1,), (0, 1, 2, 3)]
    groups = {members: dist.new_group(members) for members in memberships}
    mine = {members: group for members, group in groups.items() if rank.number in members}
    tensors = {members: torch.full((30_000,), 10.0**rank.number) for members in mine}
    # No group waits for another, so the ranks need not agree on the order.
    order = list(mine) if rank.number % 2 else reversed(mine)
    for work in [dist.all_reduce(tensors[members], group=mine[members], async_op=True) for members in order]:
        work.wait()
    for members, group in mine.items():
        assert set(tensors[members].tolist()) == {sum(10.0**member for member in members)}
        dist.broadcast(last := torch.tensor(rank.number), members[-1], group=group)
        assert last == members[-1]
        dist.destroy_process_group(group)
    dist.barrier()


@on_ranks(2)
def test_bad_arguments_fail_the_call_and_leave_the_group_well(rank):
    one, two = torch.ones(1), torch.ones(2)
    for words, call in {
        "only CPU tensors, and this one is on 'meta'": lambda: dist.all_reduce(torch.ones(1, device="meta")),
        "is on 'meta'": lambda: dist.isend(torch.ones(1, device="meta"), 1 - rank.number),
        "a tensor for each of the 2 ranks, and has 1": lambda: dist.all_gather([one], one),
        "need a tensor of 4 x float32, and this one has 2": lambda: dist.all_gather_single(two, two),
        "the tensor has 1 x float32, so item": lambda: dist.reduce_scatter(one, [two, two]),
        "add up to the 2 rows": lambda: dist.all_to_all_single(two, two, [1, 2], [1, 1]),
        "1 rows do not divide": lambda: dist.all_to_all_single(one, one),
        "there is no 2": lambda: dist.broadcast(one, group_src=2),
        "plain dense tensors": lambda: dist.broadcast(one.to_sparse(), 0),
        "only SUM or AVG": lambda: dist.all_reduce(one.to_sparse(), dist.ReduceOp.MAX),
    }.items():
        with pytest.raises(ValueError, match=words):
            call()
    dist.all_reduce(one)
    assert one == 2
