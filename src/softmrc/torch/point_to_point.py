"""Send and receive. READY_TO_SEND carries the data if it is short, and CLEAR_TO_SEND says where it goes."""

from struct import Struct

import torch

from softmrc.torch.errors import DisagreementError, PeerError
from softmrc.torch.operation import REGION, Operation
from softmrc.torch.peer_channel import LONGEST_PAYLOAD, MessageType
from softmrc.torch.tensors import reading, writing

_READY_TO_SEND = Struct("<qq")  # the send's number, and its size
_NO_COLLECTIVE = -1


async def send(tensor: torch.Tensor, peer: int, tag: int, operation: Operation) -> None:
    comm, data = operation.comm, reading(tensor)
    comm.sends += 1
    transfer = (_NO_COLLECTIVE - operation.rank, comm.sends)
    is_inline = len(data) <= LONGEST_PAYLOAD or peer == operation.rank
    operation.send_message(
        peer,
        (MessageType.READY_TO_SEND, tag, 0),
        _READY_TO_SEND.pack(comm.sends, len(data)) + (data if is_inline else b""),
    )
    remote = await operation.clear_to_send(peer, transfer)
    if remote.length != len(data):
        raise _mismatch(operation, operation.rank, len(data), peer, remote.length)
    if not is_inline and not await operation.write(peer, transfer, data, remote):
        raise PeerError(comm.disconnection(peer))


async def receive(tensor: torch.Tensor, wanted: int | None, tag: int, operation: Operation) -> None:
    peer, request = await operation.expect_message(wanted, (MessageType.READY_TO_SEND, tag, 0))
    number, size = _READY_TO_SEND.unpack_from(request)
    transfer = (_NO_COLLECTIVE - peer, number)
    is_inline = len(request) == _READY_TO_SEND.size + size
    if is_inline or size != tensor.nbytes:
        operation.send_message(peer, (MessageType.CLEAR_TO_SEND, *transfer), REGION.pack(0, 0, tensor.nbytes))
    if size != tensor.nbytes:
        raise _mismatch(operation, peer, size, operation.rank, tensor.nbytes)
    with writing(tensor) as target:
        if not is_inline:
            await operation.receive(peer, transfer, target)
        elif size:
            target[:] = request[_READY_TO_SEND.size :]
    operation.work.source = peer


def _mismatch(operation: Operation, sender: int, sent: int, receiver: int, expected: int) -> DisagreementError:
    name = operation.comm.name
    return DisagreementError(
        f"the ranks disagree on a size: {name(sender)} sends {sent:,} bytes "
        f"to {name(receiver)}, which expects {expected:,}"
    )
