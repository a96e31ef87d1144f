"""Opens the engine's QPs."""

from collections.abc import Sequence

from softmrc.engines.packet.connections import QpConnection
from softmrc.protocol import codes
from softmrc.protocol.context import QpContext
from softmrc.protocol.endpoint import Endpoint
from softmrc.protocol.paths.path_set import PathSet
from softmrc.protocol.queue_pair import Qp
from softmrc.protocol.randomness import RandomStream, mix
from softmrc.protocol.receive.memory import Memory
from softmrc.protocol.receive.responder import Responder
from softmrc.protocol.send.requester import Requester
from softmrc.transports.mrc.design import MrcDesign
from softmrc.transports.mrc.pruning import PrunedPaths


class MrcQpFactory:
    def __init__(self, design: MrcDesign) -> None:
        self._design = design

    def open_requester(self, endpoint: Endpoint, connection: QpConnection) -> Qp:
        design = self._design
        peer = (connection.destination, connection.destination_qpn)
        context = self._context(endpoint, connection.source_qpn, *peer, connection.key)
        policy = design.policy.policy(context.paths)
        controller = design.controller.controller(design.network)
        requester = Requester(context, connection.key & codes.PSN_MASK, policy, controller)
        for ev in _unusable(context.paths):
            requester.deny(ev, True)
        qp = Qp(context, requester, None)
        endpoint.add(qp)
        return qp

    def open_responder(self, endpoint: Endpoint, connection: QpConnection, memory: Memory) -> None:
        peer = (connection.source, connection.source_qpn)
        context = self._context(endpoint, connection.destination_qpn, *peer, connection.key)
        for ev in _unusable(context.paths):
            context.paths.set_denied(ev, True)
        endpoint.add(Qp(context, None, Responder(context, connection.key & codes.PSN_MASK, memory)))

    def _context(self, endpoint: Endpoint, qpn: int, peer: int, peer_qpn: int, key: int) -> QpContext:
        node = endpoint.outbox.node
        paths = self._design.paths(node, peer, RandomStream(mix(key, node)))
        paths.favour(endpoint.ports)
        return QpContext(endpoint.outbox, qpn, peer, peer_qpn, self._design.settings, paths)


def _unusable(paths: PathSet) -> Sequence[int]:
    return paths.unusable if isinstance(paths, PrunedPaths) else ()
