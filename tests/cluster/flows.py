"""Flows for the operator's tests, and ways to watch them."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator
from typing import Any

from support import Document, RabbitMQ, eventually, flow, secret
from support.cluster import Namespace

ONE = {"count": 1}


def relay(name: str, queue: str, broker: str = "main", **spec: Any) -> Document:
    """From `queue` to `queue.out`."""
    source = {"amqp": {"broker": broker, "queue": queue}}
    return flow(name, source, [{"amqp": {"broker": broker, "queue": f"{queue}.out"}}], **spec)


def caller(name: str, queue: str, url: str, **spec: Any) -> Document:
    """From `queue` to a back end."""
    return flow(
        name, {"amqp": {"broker": "main", "queue": queue}}, [{"name": "erp", "http": {"url": url}}], **spec
    )


def config_map(name: str, data: dict[str, str]) -> Document:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def own_login(rabbitmq: RabbitMQ, user: str, **spec: Any) -> list[Document]:
    """The broker `main` with a user of its own, so that `rabbitmq.connections(user)` counts one test's."""
    rabbitmq.add_user(user, "password")
    _, broker = rabbitmq.documents(createQueues=True, **spec)
    return [secret("main", username=user, password="password"), broker]


def row(ns: Namespace, name: str, kind: str = "iflow") -> str:
    """What `kubectl get` prints between the name and the age."""
    return " ".join(ns.kubectl("get", kind, name, "--no-headers").split()[1:-1])


def shows(ns: Namespace, name: str, *parts: str, kind: str = "iflow") -> str:
    """The row, once it has all these parts."""

    def check() -> str:
        found = row(ns, name, kind)
        assert all(part in found for part in parts), found
        return found

    return eventually(check, 120, f"{name} to show {parts}")


def workers(ns: Namespace, name: str) -> dict[str, str]:
    """The node of each pod that is scheduled and not being deleted."""
    pods = [pod for pod in ns.pods(name) if "deletionTimestamp" not in pod["metadata"]]
    return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"]}


def replaced(ns: Namespace, name: str, before: dict[str, str]) -> None:
    """Waits until none of these pods is left, and the flow is Ready."""
    eventually(
        lambda: not before.keys() & {pod["metadata"]["name"] for pod in ns.pods(name)}, 120, "new workers"
    )
    ns.wait(name)


def evict(ns: Namespace, pod: str) -> None:
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    path = f"/api/v1/namespaces/{ns.name}/pods/{pod}/eviction"
    eventually(lambda: ns.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction)))


@contextlib.contextmanager
def sampling(measure: Callable[[], int]) -> Iterator[list[int]]:
    """Measures ten times a second while the block runs."""
    samples: list[int] = []
    done = threading.Event()

    def sample() -> None:
        while not done.wait(0.1):
            samples.append(measure())

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
        assert thread.is_alive(), "the sampling failed"
    finally:
        done.set()
        thread.join()
