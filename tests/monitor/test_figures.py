"""The figures of `weir status`: each message is counted once, and what is unknown says so."""

import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest

from monitor.helpers import Commands, dead_letter, documents, order
from support import eventually, flow, free_port
from support.proxy import Proxy

BROKERS = pytest.mark.parametrize("kind", ["rabbitmq", "artemis"])


def figures(cli, name="orders", code=0):
    live = cli.json("status", name, code=code)["live"]
    return live["backlog"], live["inProgress"], live["waiting"]


def dead(cli, name="orders"):
    return cli.json("status", name)["live"]["deadLetters"]


def gauge(weir, name):
    return sum(int(value) for value in re.findall(rf"^{name}{{.* (\d+)$", weir.metrics(), re.M))


def orders(count):
    return [order(f"m{n}") for n in range(count)]


@BROKERS
def test_an_outage_keeps_every_message_in_the_sum(request, weir, backend, name, kind):
    broker = request.getfixturevalue(kind)
    backend.stop()
    running = weir(documents(broker, name, backend.url, {"maxRetries": 10}))
    cli = Commands(running)
    broker.send(name, *orders(40))
    running.wait_poll("Paused")
    eventually(lambda: figures(cli) == (0, 0, 40))
    # They keep moving between the worker and the retry queues.
    assert [sum(figures(cli)) for _ in range(15)] == [40] * 15
    backend.start()
    eventually(lambda: figures(cli) == (0, 0, 0), 120)
    assert len(backend.requests) == 40


@BROKERS
def test_prefetched_messages_are_backlog_and_the_metrics_agree(request, weir, backend, name, kind):
    broker, answer = request.getfixturevalue(kind), threading.Event()
    backend.answer(lambda _: answer.wait(120) and 200)
    running = weir(documents(broker, name, backend.url, concurrency=3, source={"prefetch": 10}))
    cli = Commands(running)
    broker.send(name, *orders(20))
    eventually(lambda: figures(cli) == (17, 3, 0) and gauge(running, "weir_prefetched_messages") > 0)
    assert gauge(running, "weir_in_progress") == 3
    assert "of which workers have prefetched" in cli("status", "orders").stdout
    answer.set()
    eventually(lambda: figures(cli) == (0, 0, 0))


@BROKERS
@pytest.mark.parametrize(("ordering", "expected"), [("Queue", (7, 0, 1)), ("Group", (0, 0, 8))])
def test_messages_behind_a_blocked_one_are_counted(request, weir, backend, name, kind, ordering, expected):
    broker = request.getfixturevalue(kind)
    backend.answer(400)
    running = weir(documents(broker, name, backend.url, ordering=ordering))
    broker.send(name, *(order(f"m{n}", group_id="g") for n in range(8)))
    eventually(lambda: figures(Commands(running)) == expected)
    assert gauge(running, "weir_held_messages") == expected[2]


@BROKERS
@pytest.mark.parametrize("shared", [False, True])
def test_dead_letters_are_counted_during_a_slow_replay(request, weir, backend, name, kind, shared):
    broker, queue = request.getfixturevalue(kind), f"{name}.all" if shared else f"DLQ.{name}"
    cli = Commands(weir(documents(broker, name, backend.url, source={"deadLetterQueue": queue})))
    others = [dead_letter(f"r{n}", "refunds", weir_flow="refunds") for n in range(5 * shared)]
    broker.send(queue, *(dead_letter(f"m{n}", name) for n in range(30)), *others)
    eventually(lambda: dead(cli) == 30)
    # The first goes at once, and the second after 100 seconds.
    with cli.started("dead-letters", "replay", "orders", "--all", "--yes", "--rate", "0.01"):
        backend.wait(1)
        eventually(lambda: dead(cli) == 29, 40)


def test_a_replay_in_another_process_hides_few_dead_letters(tmp_path, rabbitmq, name):
    cli = Commands.on(tmp_path, documents(rabbitmq, name))
    for queue in (name, f"DLQ.{name}"):
        rabbitmq.declare(queue)
    rabbitmq.send(f"DLQ.{name}", *(dead_letter(f"m{n}", name) for n in range(30)))
    with cli.started("dead-letters", "replay", "orders", "--all", "--yes", "--rate", "0.01"):
        eventually(lambda: figures(cli)[2] == 1)
        assert dead(cli) in {28, 29}


@BROKERS
@pytest.mark.parametrize("suffix", ["", ".twin"])
def test_flows_that_share_a_queue_each_count_their_own_dead_letters(request, weir, name, kind, suffix):
    broker = request.getfixturevalue(kind)
    source = {"broker": "main", "queue": name + suffix, "deadLetterQueue": f"DLQ.{name}"}
    twin = flow("twin", {"amqp": source}, [{"setHeaders": {"seen": "yes"}}])
    cli = Commands(weir(documents(broker, name), twin))
    broker.send(
        f"DLQ.{name}",
        dead_letter("a", name),
        *(dead_letter(it, name + suffix, weir_flow="twin") for it in "bc"),
    )
    eventually(lambda: [it["live"]["deadLetters"] for it in cli.json("status")] == [1, 2])
    assert [it.id for it in broker.drain(f"DLQ.{name}")] == list("abc")


@BROKERS
def test_flows_that_share_a_retry_queue_each_count_their_own_retries(request, weir, backend, name, kind):
    broker = request.getfixturevalue(kind)
    backend.answer(500)
    source = {"broker": "main", "queue": f"{name}.twin", "retryQueue": f"{name}.retry"}
    twin = flow("twin", {"amqp": source}, [{"http": {"url": backend.url}}], retryPolicy="p")
    cli = Commands(weir(documents(broker, name, backend.url, {"backoff": {"initial": "1h"}}), twin))
    broker.send(name, *orders(1))
    broker.send(f"{name}.twin", *orders(3))
    backend.wait(4)
    eventually(lambda: [it["live"]["waiting"] for it in cli.json("status")] == [1, 3])
    assert [len(cli.ids("retries", "list", it)) for it in ("orders", "twin")] == [1, 3]


def test_a_worker_that_hangs_or_is_killed_is_not_ready(weir, rabbitmq, name):
    running = weir(documents(rabbitmq, name))
    cli = Commands(running)
    running.signal(signal.SIGSTOP)
    status = cli.json("status", "orders", code=1)
    assert (status["ready"], status["message"]) == (
        None,
        f"worker weir-{running.process.pid} does not answer",
    )
    assert [status["live"][it] for it in ("backlog", "inProgress", "waiting")] == [None] * 3
    running.kill()
    assert re.search(r"orders +Unknown .* no worker answers", cli("status").stdout)


def test_a_silent_broker_is_not_ready(weir, rabbitmq, name):
    with Proxy(rabbitmq.port) as proxy:
        through = [rabbitmq.documents(createQueues=True, url=proxy.url), documents(rabbitmq, name)[1:]]
        cli = Commands(weir(through))
        proxy.hanging = True
        proxy.silence()
        status = cli.json("status", "orders", code=1)
    assert not status["ready"]
    assert (status["live"]["backlog"], status["live"]["deadLetters"]) == (None, None)


def test_an_edited_flow_is_counted_with_the_worker_of_its_last_version(weir, rabbitmq, backend, name):
    backend.answer(400)
    running = weir(documents(rabbitmq, name, backend.url, ordering="Queue"))
    cli = Commands(running)
    rabbitmq.send(name, *orders(3))
    eventually(lambda: figures(cli) == (2, 0, 1))
    running.write(documents(rabbitmq, name, f"{backend.url}/new", ordering="Queue"))
    assert "runs another version of this flow" in cli.json("status", "orders")["message"]
    assert figures(cli) == (2, 0, 1)
    # That worker has none of the messages of another queue.
    rabbitmq.declare(f"{name}.new")
    running.write(documents(rabbitmq, f"{name}.new", backend.url, ordering="Queue"))
    assert cli.json("status", "orders")["live"]["workers"] == []


def test_a_search_says_that_keys_are_exact_and_how_far_memory_goes(weir, rabbitmq, name):
    found = Commands(weir(documents(rabbitmq, name)))("messages", "--key", "47").stderr
    assert "a key must match exactly" in found
    assert "complete only since" in found


def test_a_store_and_callers_are_counted_like_a_queue(weir, backend):
    port, answer = free_port(), threading.Event()
    backend.answer(lambda _: answer.wait(120) and 200)
    call = {"http": {"url": backend.url}}
    cli = Commands(
        weir(
            flow(
                "in",
                {"http": {"port": port, "auth": {"none": {}}}},
                [{"store": {"write": "outbox"}}, call],
                concurrency=3,
            ),
            flow("out", {"store": {"name": "outbox"}}, [call], concurrency=2),
        )
    )
    with ThreadPoolExecutor(5) as callers:
        for _ in range(5):
            callers.submit(urlopen, f"http://127.0.0.1:{port}", b"order", 120)
        try:
            eventually(lambda: (figures(cli, "in"), figures(cli, "out")) == ((2, 3, 0), (1, 2, 0)))
        finally:
            answer.set()
    eventually(lambda: figures(cli, "in") == figures(cli, "out") == (0, 0, 0))
