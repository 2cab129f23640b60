"""The examples that keep state, unchanged but for addresses and times."""

import json
from collections import Counter
from urllib.parse import parse_qs, urlsplit

import yaml

from examples.loading import example
from examples.test_files_and_topics import FINGERPRINT, login
from files.places import Folder
from support import Proxy, Reply, consistently, eventually, message, secret


def test_changes_export(weir, openssh, postgres, backend, tmp_path):
    folder = Folder(openssh, "sftp", tmp_path / "inbox")
    changes = {
        "interval: 15m": "interval: 1s",
        "https://erp.example.com": backend.url,
        "sftp://sftp.example.com/inbox": folder.address()["url"],
        FINGERPRINT: openssh.host_keys["ed25519"],
    }

    def page(request):
        query = {name: value for name, (value,) in parse_qs(urlsplit(request.path).query).items()}
        return Reply(200, json.dumps({"items": [query], "more": query["page"] != "2"}))

    backend.answer(page)
    store = secret("postgres", uri=postgres.new_database())
    weir(store, login("partner", openssh), example("changes-export.yaml", changes))

    eventually((folder.path / "changes-000002.csv").exists)
    first, second = (
        [row.split(",") for row in (folder.path / f"changes-00000{number}.csv").read_text().split()[1:]]
        for number in (1, 2)
    )
    assert [(since, page) for since, _, page in first] == [("1970-01-01T00:00:00Z", page) for page in "012"]
    assert {since for since, _, _ in second} == {first[0][1]}


def test_batches_on_three_workers_through_kills(weir, rabbitmq, postgres, backend, name):
    changes = {
        "meter-events": name,
        "timeout: 5m": "timeout: 3s",
        "https://warehouse.example.com": backend.url,
    }
    store = secret("postgres", uri=postgres.new_database())
    workers = [
        weir(rabbitmq.documents(createQueues=True), store, example("batches.yaml", changes)) for _ in range(3)
    ]
    backend.answer(Reply(delay=0.2))

    for turn, worker in enumerate(workers * 2):
        rabbitmq.send(
            name, *(message(str(n).encode(), id=str(n)) for n in range(turn * 250, turn * 250 + 250))
        )
        backend.wait(turn + 1)
        worker.start()

    def batches():
        return {(it.headers["Idempotency-Key"], tuple(it.json)) for it in list(backend.requests)}

    eventually(lambda: len({event for _, events in batches() for event in events}) == 1500, timeout=120)
    assert sorted(event for _, events in batches() for event in events) == list(range(1500))
    assert len({key for key, _ in batches()}) == len(batches())
    assert max(len(events) for _, events in batches()) == 100


class Tripwire(list):
    """Silences a proxy once a client has sent `text` through it."""

    def __init__(self, proxy, text):
        self.proxy, self.text, self.is_tripped = proxy, text, False
        proxy.sent = self

    def append(self, data):
        if not self.is_tripped and self.text in data:
            self.proxy.silence()
            self.is_tripped = True


def order(name, prices):
    items = [{"order": name, "price": it, "text": "x" * 2000} for it in prices]
    return message(json.dumps({"items": items}, separators=(",", ":")).encode())


def test_a_transaction_on_artemis_through_a_kill_in_its_middle(weir, artemis, name):
    source, picking, billing = name, f"{name}.picking", f"{name}.billing"
    for queue in (source, picking, billing):
        artemis.declare(queue)
    changes = {
        "whole-orders": source,
        "queue: picking": f"queue: {picking}",
        "queue: billing": f"queue: {billing}",
    }
    _, flow = yaml.safe_load_all(example("transaction.yaml", changes))

    with Proxy(artemis.port) as proxy:
        wire = Tripwire(proxy, b'"price":300,')
        process = weir(artemis.documents("artemis", url=proxy.url, createQueues=True), flow)
        artemis.send(source, order("bad", [1, 2, None]), order("small", [1, 2]))
        eventually(lambda: (artemis.depth(billing), artemis.depth(f"DLQ.{source}")) == (2, 1))

        artemis.send(source, order("large", range(400)))
        eventually(lambda: wire.is_tripped)
        process.kill()
        proxy.cut()
        consistently(lambda: (artemis.depth(picking), artemis.depth(billing)) == (2, 2))
        process.start()

        for queue in (picking, billing):
            orders = Counter(json.loads(bytes(it.body))["order"] for it in artemis.receive(queue, 402))
            assert (orders, artemis.drain(queue)) == ({"small": 2, "large": 400}, [])
