"""`mrc recv`."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from softmrc.device.channel import Doorway
from softmrc.device.messages import Offer, Sent, Stored
from softmrc.device.options import Options
from softmrc.device.transfer.output import Output
from softmrc.device.transfer.session import CHUNK, SLOTS, Meter, Progress, Session, Summary, slot
from softmrc.device.verbs.attributes import QpAttributes
from softmrc.errors import TransferError

_SLOTS_PER_RETURN = 4


def receive_file(
    output: Output, doorway: Doorway, options: Options, progress: Progress, patience: float | None = None
) -> Summary:
    """Wait for one sender, and take its file."""
    channel, hello = doorway.admit("the sender", patience)
    doorway.close()
    with ExitStack() as stack:
        stack.enter_context(closing(channel))
        stack.enter_context(channel.explaining_failure())
        ring = memoryview(bytearray(SLOTS * CHUNK))
        session = Session(stack, channel, hello, options, QpAttributes(), ring)
        offer = channel.expect(Offer)
        meter = Meter(session.binding.responder.window.cack)
        sent = _receive_chunks(
            session, ring, output, meter, lambda size: progress(size, offer.size, session.plane_bytes)
        )
        output.commit()
        stored = Stored(
            plane_bytes=session.plane_bytes,
            placed=session.outbox.placed,
            duplicates=session.outbox.duplicates,
            trimmed=session.outbox.trimmed,
            ecn_marked=session.outbox.marked,
        )
        channel.send(stored)
        return session.summarise(meter, sent, stored)


def _receive_chunks(
    session: Session, ring: memoryview, output: Output, meter: Meter, progress: Callable[[int], None]
) -> Sent:
    """Returns once the whole file is on the disk, and its checksum is the sender's."""
    window = session.binding.responder.window
    digest = hashlib.sha256()

    def store(data: memoryview) -> int:
        output.write(data)
        return 1

    def flush() -> int:
        output.flush()
        return 0

    arrived = size = unreturned = 0
    sent: Sent | None = None
    while True:
        completions = session.dialogue.step()
        now = session.dialogue.now
        if session.outbox.placed:
            meter.start(now)
        meter.observe(window.cack, now)
        for completion in completions:
            if completion.received:
                chunk = slot(ring, arrived)[: completion.length]
                session.worker.submit(partial(store, chunk))
                digest.update(chunk)
                arrived += 1
                size += completion.length
                meter.complete(now)
                progress(size)
        # The sender says so only after its last completion, so every chunk is with the worker by now.
        if (message := session.dialogue.message(Sent)) is not None:
            sent = message
            session.worker.submit(flush)
        for slots_freed in session.file_results():
            unreturned += slots_freed
            if sent is not None and slots_freed == 0:
                if (size, digest.hexdigest()) != (sent.size, sent.sha256):
                    raise TransferError("the copy's checksum is not the original's, so it was not kept")
                return sent
        if unreturned >= _SLOTS_PER_RETURN and sent is None:
            session.qp.post_write(b"", None, imm=unreturned)
            unreturned = 0
