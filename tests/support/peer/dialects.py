"""Each broker's documented behaviour. Where the documents are silent, the least forgiving reading."""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Dialect:
    type: str
    queue_prefix: str = ""
    topic_prefix: str = ""
    # Whether an address with neither prefix names a queue.
    bare_queues: bool = True
    # Whether an address is a topic unless its terminus has the capability `queue`.
    needs_capability: bool = False
    # Whether a sender may attach to a missing queue, and learns of it only from the outcomes.
    attaches_blindly: bool = False
    links_each_way: int | None = None
    max_message_size: int = 0
    reports_count: bool = True
    counts_released: bool = False
    # After this many counted deliveries, a message moves to the broker's own dead-letter queue.
    delivery_limit: int | None = None
    rejected: Literal["dead-letter", "requeue"] = "dead-letter"
    undeliverable: Literal["withhold", "defer", "requeue"] = "withhold"
    # What an exclusive queue does with a second consumer.
    second_consumer: Literal["waits", "refused"] = "refused"
    schedule_annotation: str | None = None
    # A lock outlasts its link. Only an outcome or this time ends it.
    lock_seconds: float | None = None
    # A consumer with no credit is detached after this long, unless a management request names its link.
    idle_seconds: float | None = None
    # After this long it releases an unsettled message, and sends that consumer no more until it settles.
    consumer_timeout: float | None = None
    mechanism: str = "PLAIN"
    # If set, a link needs a token that was put to `$cbs`, and ends this long after the last one.
    token_seconds: float | None = None
    detects_duplicates: bool = False
    # It gives a message that never expires the largest TTL.
    fills_in_ttl: bool = False
    # No message annotations in either direction, and no uuid or ulong IDs.
    plain_messages: bool = False
    # It honours `distribution-mode: copy`.
    browses: bool = False


GENERIC = Dialect("Generic")

AZURE = Dialect(
    "AzureServiceBus",
    max_message_size=256 << 10,
    delivery_limit=10,
    undeliverable="defer",
    schedule_annotation="x-opt-scheduled-enqueue-time",
    lock_seconds=60,
    idle_seconds=600,
    detects_duplicates=True,
    fills_in_ttl=True,
)

SOLACE = Dialect(
    "Solace",
    queue_prefix="queue://",
    topic_prefix="topic://",
    attaches_blindly=True,
    max_message_size=10_000_000,
    reports_count=False,
    undeliverable="requeue",
    second_consumer="waits",
)

SAP_AEM = replace(SOLACE, type="SAPAdvancedEventMesh")

EVENT_MESH = Dialect(
    "SAPEventMesh",
    queue_prefix="queue:",
    topic_prefix="topic:",
    bare_queues=False,
    links_each_way=3,
    max_message_size=1_000_000,
    reports_count=False,
    counts_released=True,
    rejected="requeue",
    undeliverable="requeue",
    second_consumer="waits",
)

IBM_MQ = Dialect(
    "IBMMQ",
    needs_capability=True,
    max_message_size=4 << 20,
    reports_count=False,
    rejected="requeue",
    undeliverable="requeue",
    plain_messages=True,
    browses=True,
    fills_in_ttl=True,
)
