"""Send and receive. The sender offers, with the data if it is short, and the receiver answers with where it goes."""

from struct import Struct

import torch

from softmrc.torch.errors import DisagreementError, PeerError
from softmrc.torch.link import LONGEST_PAYLOAD, Kind
from softmrc.torch.operation import REGION, Operation
from softmrc.torch.tensors import reading, writing

_OFFER = Struct("<qq")  # the send's number, and its size
_NO_COLLECTIVE = -1


async def send(tensor: torch.Tensor, peer: int, tag: int, operation: Operation) -> None:
    team, data = operation.team, reading(tensor)
    team.sends += 1
    transfer = (_NO_COLLECTIVE - operation.place, team.sends)
    is_inline = len(data) <= LONGEST_PAYLOAD or peer == operation.place
    operation.tell(peer, (Kind.OFFER, tag, 0), _OFFER.pack(team.sends, len(data)) + (data if is_inline else b""))
    remote = await operation.grant(peer, transfer)
    if remote.length != len(data):
        raise _mismatch(operation, operation.place, len(data), peer, remote.length)
    if not is_inline and not await operation.write(peer, transfer, data, remote):
        raise PeerError(team.hopeless(peer))


async def receive(tensor: torch.Tensor, wanted: int | None, tag: int, operation: Operation) -> None:
    peer, offer = await operation.hear(wanted, (Kind.OFFER, tag, 0))
    number, size = _OFFER.unpack_from(offer)
    transfer = (_NO_COLLECTIVE - peer, number)
    is_inline = len(offer) == _OFFER.size + size
    if is_inline or size != tensor.nbytes:
        operation.tell(peer, (Kind.GRANT, *transfer), REGION.pack(0, 0, tensor.nbytes))
    if size != tensor.nbytes:
        raise _mismatch(operation, peer, size, operation.place, tensor.nbytes)
    with writing(tensor) as target:
        if not is_inline:
            await operation.receive(peer, transfer, target)
        elif size:
            target[:] = offer[_OFFER.size :]
    operation.work.source = peer


def _mismatch(operation: Operation, sender: int, sent: int, receiver: int, expected: int) -> DisagreementError:
    name = operation.team.name
    return DisagreementError(
        f"the ranks disagree on a size: {name(sender)} sends {sent:,} bytes "
        f"to {name(receiver)}, which expects {expected:,}"
    )
