"""One client's connection to a scripted broker."""

import socket
import time
import uuid
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from proton import (
    Array,
    Collector,
    Condition,
    Connection,
    Delivery,
    Event,
    Link,
    Message,
    Terminus,
    Transport,
    int32,
    symbol,
)

from ..amqp import Wire, decode, encode
from .management import azure
from .queues import Outcome, Queue, new_token

if TYPE_CHECKING:
    from .server import Peer

CREDIT = 500
MANAGEMENT = "/$management"
UNAUTHORIZED = Condition("amqp:unauthorized-access", "no valid token")
STATES = {
    "accepted": Delivery.ACCEPTED,
    "released": Delivery.RELEASED,
    "rejected": Delivery.REJECTED,
    "modified": Delivery.MODIFIED,
}


@dataclass(eq=False)
class Attachment:
    link: Link
    # The queue, or for a topic its subscriptions.
    queues: list[Queue]
    management: bool = False
    missing: bool = False
    # Each with the time when it was made.
    loans: dict[uuid.UUID, float] = field(default_factory=dict)
    active_at: float = field(default_factory=time.time)
    # The sequence number at which a browser goes on.
    browsed_to: int = 0


def capabilities(terminus: Terminus) -> list[str]:
    data = terminus.capabilities
    data.rewind()
    value = data.get_object() if data.next() else None
    return list(value.elements) if isinstance(value, Array) else [value] if value else []


def outcome(delivery: Delivery) -> Outcome | None:
    if delivery.remote_state == Delivery.MODIFIED:
        if delivery.remote.undeliverable:
            return "undeliverable"
        return "modified" if delivery.remote.failed else "released"
    known: tuple[Outcome, ...] = ("accepted", "released", "rejected")
    return next((name for name in known if STATES[name] == delivery.remote_state), None)


class Visitor:
    def __init__(self, peer: "Peer", stream: socket.socket) -> None:
        self.peer = peer
        self.attachments: dict[Link, Attachment] = {}
        self.tokens: dict[Delivery, uuid.UUID] = {}
        self.authorized_until = 0 if peer.dialect.token_seconds else float("inf")
        self.collector = Collector()
        self.connection = Connection()
        self.connection.container = "scripted"
        self.connection.collect(self.collector)
        transport = Transport()
        transport.max_frame_size = 1 << 16
        transport.bind(self.connection)
        self.wire = Wire(stream, transport)

    def handle_events(self) -> None:
        while event := self.collector.peek():
            match event.type:
                case Event.CONNECTION_REMOTE_OPEN:
                    self.connection.open()
                case Event.SESSION_REMOTE_OPEN:
                    event.session.open()
                case Event.LINK_REMOTE_OPEN:
                    self.attach(event.link)
                case Event.DELIVERY if event.link in self.attachments:
                    (self.settled if event.link.is_sender else self.received)(event.delivery)
                case Event.LINK_REMOTE_CLOSE:
                    self.detach(event.link)
                case Event.LINK_REMOTE_DETACH:
                    self.forget(event.link)
                    event.link.detach()
                case Event.SESSION_REMOTE_CLOSE:
                    for link in [link for link in self.attachments if link.session == event.session]:
                        self.forget(link)
                    event.session.close()
                case Event.CONNECTION_REMOTE_CLOSE:
                    self.leave()
                    self.connection.close()
            self.collector.pop()

    def attach(self, link: Link) -> None:
        peer, dialect = self.peer, self.peer.dialect
        terminus = link.remote_source if link.is_sender else link.remote_target
        address = terminus.address or ""
        peer.attaches[address] += 1
        management = bool(dialect.lock_seconds) and address.endswith(MANAGEMENT)
        queues = peer.resolve(address.removesuffix(MANAGEMENT), capabilities(terminus), link.is_sender)
        refusal = None
        if dialect.token_seconds and address == "$cbs":
            management, queues = True, []
        elif time.time() > self.authorized_until:
            refusal = UNAUTHORIZED
        elif queues is None and not (link.is_receiver and dialect.attaches_blindly):
            refusal = Condition("amqp:not-found", f"no node at {address}")
        elif sum(other.is_sender == link.is_sender for other in self.attachments) == dialect.links_each_way:
            refusal = Condition("amqp:resource-limit-exceeded", "too many links on this connection")
        elif link.is_sender and queues and queues[0].exclusive and dialect.second_consumer == "refused":
            if peer.consumers(queues[0]):
                refusal = Condition("amqp:resource-locked", f"{address} has an exclusive consumer")
        elif link.is_receiver and queues and queues[0].answer == "redirect":
            refusal = Condition("amqp:link:redirect", "try there", {symbol("address"): "elsewhere"})
        link.source.copy(link.remote_source)
        link.target.copy(link.remote_target)
        link.snd_settle_mode = link.remote_snd_settle_mode
        link.max_message_size = dialect.max_message_size if link.is_receiver else 0
        if refusal:
            (link.source if link.is_sender else link.target).copy(self.no_terminus(link))
            link.open()
            self.detach(link, refusal)
            return
        link.open()
        self.attachments[link] = attachment = Attachment(link, queues or [], management, queues is None)
        peer.attachments.append(attachment)
        if link.is_receiver:
            link.flow(CREDIT)

    def no_terminus(self, link: Link) -> Terminus:
        """The remote terminus of a link that was never attached, which is encoded as null."""
        return link.session.sender(f"unused-{uuid.uuid4()}").remote_source

    def detach(self, link: Link, condition: Condition | None = None) -> None:
        self.forget(link)
        link.condition = condition
        link.close()

    def forget(self, link: Link) -> None:
        if attachment := self.attachments.pop(link, None):
            self.peer.attachments.remove(attachment)
            for token in () if self.peer.dialect.lock_seconds else attachment.loans:
                attachment.queues[0].settle(token, "lost")

    def leave(self) -> None:
        for link in list(self.attachments):
            self.forget(link)

    def received(self, delivery: Delivery) -> None:
        link = delivery.link
        if delivery.partial or link.current != delivery:
            return
        raw = bytes(link.recv(delivery.pending) or b"")
        link.advance()
        link.flow(1)
        attachment = self.attachments[link]
        answer, error = "accepted", "amqp:not-found" if attachment.missing else None
        if attachment.management:
            self.manage(attachment.queues, decode(raw))
        else:
            self.peer.unrouted += not attachment.queues and not attachment.missing
            for queue in attachment.queues:
                queue.sends += 1
                answer, delivery.local.condition = queue.answer, queue.error
                error = queue.store(raw) if answer == "accepted" else None
        if error:
            answer, delivery.local.condition = "rejected", Condition(error)
        if answer in STATES:
            delivery.update(STATES[answer])
            delivery.settle()

    def settled(self, delivery: Delivery) -> None:
        attachment, result = self.attachments[delivery.link], outcome(delivery)
        if (result or delivery.settled) and (token := self.tokens.pop(delivery, None)):
            del attachment.loans[token]
            if result == "rejected" and (entry := attachment.queues[0].held.get(token)):
                entry.rejection = delivery.remote.condition and delivery.remote.condition.info
            attachment.queues[0].settle(token, result or "lost", attachment)
            delivery.settle()

    def manage(self, queues: list[Queue], request: Message) -> None:
        status, body = azure(queues[0], request) if queues else (self.put_token(request), None)
        # The two nodes spell it differently.
        properties = {"statusCode" if queues else "status-code": int32(status)}
        reply = Message(body, correlation_id=request.id, properties=properties)
        for link, attachment in self.attachments.items():
            if link.name == request.properties.get("associated-link-name"):
                attachment.active_at = time.time()
            if attachment.management and link.is_sender and link.target.address == request.reply_to:
                self.transfer(link, new_token(), encode(reply)).settle()

    def put_token(self, request: Message) -> int:
        given = request.properties
        is_whole = (given.get("operation"), given.get("type")) == ("put-token", "jwt")
        if not (is_whole and "://" in given.get("name", "") and type(request.body) is str):
            return 400
        self.peer.tokens.append(request.body)
        self.authorized_until = time.time() + (self.peer.dialect.token_seconds or 0)
        return 202

    def transfer(self, link: Link, token: uuid.UUID, raw: bytes) -> Delivery:
        # Azure's delivery tag is the lock token in .NET's byte order.
        delivery = link.delivery(token.bytes_le.decode())
        link.stream(raw)
        link.advance()
        return delivery

    def take_back(self, attachment: Attachment, before: float) -> bool:
        """Releases the older loans, and says whether the consumer has any such left to settle."""
        late = {token for token, made in attachment.loans.items() if made < before}
        for delivery, token in self.tokens.items():
            if token in late and token in attachment.queues[0].held:
                attachment.queues[0].settle(token, "expired")
                delivery.update(Delivery.RELEASED)
        return bool(late)

    def dispatch(self) -> None:
        dialect, now = self.peer.dialect, time.time()
        for link, attachment in list(self.attachments.items()):
            if link.is_receiver or attachment.management:
                continue
            if now > self.authorized_until:
                self.detach(link, UNAUTHORIZED)
                continue
            if dialect.idle_seconds and not link.credit and now > attachment.active_at + dialect.idle_seconds:
                self.detach(link, Condition("amqp:link:detach-forced", "the link was idle"))
                continue
            if dialect.consumer_timeout and self.take_back(attachment, now - dialect.consumer_timeout):
                continue
            (queue,) = attachment.queues
            if dialect.browses and link.remote_source.distribution_mode == Terminus.DIST_MODE_COPY:
                for number, raw in queue.browse(attachment.browsed_to)[: link.credit]:
                    attachment.browsed_to = number + 1
                    self.transfer(link, new_token(), raw).settle()
                link.drained()
                continue
            active = not queue.exclusive or self.peer.consumers(queue)[0] is attachment
            while active and link.credit > 0 and (loan := queue.lend(attachment)):
                attachment.loans[loan[0]] = attachment.active_at = now
                self.tokens[self.transfer(link, *loan)] = loan[0]
            link.drained()
