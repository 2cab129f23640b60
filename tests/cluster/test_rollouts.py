"""Changes, evictions and drains keep the limit and the order, and leave working workers alone."""

from cluster.flows import ONE, caller, evict, own_login, relay, replaced, row, sampling, shows, workers
from support import Reply, eventually, flow, secret


def test_a_change_that_cannot_start_leaves_the_workers_consuming(ns, rabbitmq, backend, name):
    def flows(**call):
        step = {"http": {"url": backend.url, **call}}
        return [
            flow(
                each,
                {"amqp": {"broker": "main", "queue": f"{name}.{each}"}},
                [step],
                workers=ONE,
                ordering=order,
            )
            for each, order in [("plain", "None"), ("ordered", "Queue")]
        ]

    ns.apply(rabbitmq.documents(createQueues=True), secret("erp", username="u", password="p"), flows())
    before = {each: ns.wait(each) and workers(ns, each) for each in ("plain", "ordered")}

    ns.apply(flows(auth={"basic": {"secretName": "epr"}}))
    for each, pods in before.items():
        shows(
            ns, each, "False Successful 1/1", "Secret epr does not exist; the last good workers keep running"
        )
        rabbitmq.send(f"{name}.{each}", each)
        assert pods.items() <= workers(ns, each).items()
    backend.wait(2)

    ns.apply(flows(auth={"basic": {"secretName": "erp"}}))
    for each, pods in before.items():
        replaced(ns, each, pods)
        rabbitmq.send(f"{name}.{each}", each)
    assert ["Authorization" in request.headers for request in backend.wait(4)] == [False, False, True, True]
    eventually(lambda: not ns.items("pods", "weir.dev/trial"))


def test_a_mistyped_queue_leaves_an_ordered_flow_its_only_worker(ns, rabbitmq, backend, name):
    rabbitmq.declare(name)
    ns.apply(rabbitmq.documents(), caller("orders", name, backend.url, ordering="Queue"))
    before = ns.wait("orders") and workers(ns, "orders")
    ns.apply(caller("orders", f"{name}.typo", backend.url, ordering="Queue"))
    shows(ns, "orders", f"queue {name}.typo does not exist on broker main")
    rabbitmq.send(name, "still consumed")
    backend.wait(1)
    assert before.items() <= workers(ns, "orders").items()


def test_the_limit_holds_while_flows_come_roll_out_and_are_evicted(ns, rabbitmq, backend, name):
    # A worker that is told to stop keeps its connection until its call is answered.
    backend.answer(Reply(delay=2))
    for each in "abc":
        rabbitmq.declare(f"{name}.{each}")
        rabbitmq.send(f"{name}.{each}", *["load"] * 500)

    def add(each):
        ns.apply(caller(each, f"{name}.{each}", backend.url, concurrency=1))

    with sampling(lambda: rabbitmq.connections(name)) as counts:
        ns.apply(own_login(rabbitmq, name, connections={"limit": 2}))
        add("a")
        shows(ns, "a", "True Successful 2/2 2")
        add("b")
        shows(
            ns, "b", "True Successful 1/1 1", "1 of 2 workers: broker main is at its limit of 2 connections"
        )
        add("c")
        shows(ns, "c", "False Failed 0/0 0", "no worker can run")
        shows(ns, "main", "RabbitMQ 3 2 2", "holds 3 flows back", kind="mb")
        shares = [(it["name"], it["connections"], it["wanted"]) for it in ns.status("main", "mb")["flows"]]
        assert shares == [("a", 1, 2), ("b", 1, 2), ("c", 0, 2)]

        rolled, evicted = workers(ns, "a"), workers(ns, "b")
        ns.patch("iflow", "a", {"spec": {"concurrency": 2}})
        evict(ns, *evicted)
        replaced(ns, "a", rolled)
        replaced(ns, "b", evicted)

        ns.kubectl("delete", "iflow", "a")
        shows(ns, "c", "True Successful 1/1 1")
        eventually(lambda: counts[-1] == 2)
    assert max(counts) == 2

    before = workers(ns, "b")
    ns.patch("mb", "main", {"spec": {"connections": {"limit": 4}}})
    eventually(lambda: row(ns, "b") == "True Successful 2/2 2", 120)
    assert before.items() < workers(ns, "b").items()


def test_an_ordered_flow_never_has_two_workers(nodes, ns, rabbitmq, backend, name):
    backend.answer(Reply(delay=1.5))
    sent = [str(number) for number in range(300)]
    rabbitmq.declare(name)
    rabbitmq.send(name, *sent)

    def after(disturb):
        backend.wait(len(backend.requests) + 1)
        before = workers(ns, "orders")
        disturb(*before.popitem())
        eventually(lambda: workers(ns, "orders").keys() - seen, 120, "the next worker")
        seen.update(workers(ns, "orders"))
        ns.wait("orders")

    def drain(_, node):
        ns.kubectl("drain", node, "--pod-selector=weir.dev/flow", "--delete-emptydir-data")

    with sampling(lambda: rabbitmq.connections(name)) as counts:
        ns.apply(own_login(rabbitmq, name), caller("orders", name, backend.url, ordering="Queue"))
        shows(ns, "orders", "True Successful 1/1 1")
        seen = set(workers(ns, "orders"))
        after(lambda *_: ns.patch("iflow", "orders", {"spec": {"concurrency": 2}}))
        after(lambda pod, _: evict(ns, pod))
        after(drain)
        backend.answer(200)
        assert [request.text for request in backend.wait(len(sent))] == sent
    assert max(counts) == 1


def test_a_rate_limit_is_divided_anew_when_workers_are_added(ns, rabbitmq, name):
    ns.apply(
        rabbitmq.documents(createQueues=True), relay("orders", name, rateLimit={"perSecond": 10}, workers=ONE)
    )
    ns.wait("orders")
    ns.patch("iflow", "orders", {"spec": {"workers": {"count": 2}}})
    shows(ns, "orders", "True Successful 2/2")
    pods = [ns.get("pod", pod) for pod in workers(ns, "orders")]
    assert ["--workers=2" in pod["spec"]["containers"][0]["args"] for pod in pods] == [True, True]


def test_a_running_flow_takes_on_and_sheds_a_limit_and_an_order(ns, rabbitmq, name):
    def becomes(wanted):
        ns.wait("orders")
        eventually(lambda: row(ns, "orders").startswith(wanted), 120, wanted)
        eventually(lambda: rabbitmq.connections(name) == int(wanted.split()[-1]))

    ns.apply(own_login(rabbitmq, name), relay("orders", name))
    becomes("True Successful 2/2 4")
    ns.patch("mb", "main", {"spec": {"connections": {"limit": 2}}})
    becomes("True Successful 1/1 2")
    ns.patch("iflow", "orders", {"spec": {"ordering": "Queue"}})
    ns.patch("mb", "main", {"spec": {"connections": {"limit": 6}}})
    becomes("True Successful 1/1 2")
    ns.patch("iflow", "orders", {"spec": {"ordering": "None"}})
    becomes("True Successful 2/2 4")


def test_the_status_says_why_a_worker_cannot_start(ns, rabbitmq, name):
    ns.apply(
        rabbitmq.documents(createQueues=True),
        relay("nowhere", name, workers={"nodeSelector": {"pool": "none"}}),
    )
    shows(ns, "nowhere", "False Failed 0/1", "no node can take it", "selector")
