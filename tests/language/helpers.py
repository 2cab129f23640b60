"""Runs flows through `weir check` and `weir test`, which need no server."""

import base64
import json
from subprocess import CompletedProcess
from typing import Any

from support import flow, resource, run_weir

BROKER = resource("MessageBroker", "main", {"type": "RabbitMQ", "url": "amqp://broker.example.com"})
QUEUE = {"amqp": {"broker": "main", "queue": "in"}}
SEND = {"name": "send", "amqp": {"broker": "main", "queue": "out"}}


def weir_on(command: str, *documents: dict[str, Any], options: tuple[str, ...] = ()) -> CompletedProcess[str]:
    text = "\n---\n".join(json.dumps(each, indent=1, ensure_ascii=False) for each in documents)
    result: CompletedProcess[str] = run_weir(command, "-", *options, input=text)
    return result


def run_case(
    steps: list[Any], case: dict[str, Any], *others: dict[str, Any], **spec: Any
) -> CompletedProcess[str]:
    test = resource("FlowTest", "t", {"flow": "f", "cases": [{"name": "case", **case}]})
    return weir_on("test", BROKER, flow("f", QUEUE, steps, **spec), test, *others)


def passes(steps: list[Any], case: dict[str, Any], *others: dict[str, Any], **spec: Any) -> None:
    result = run_case(steps, case, *others, **spec)
    assert result.returncode == 0, result.stdout + result.stderr


def gives(steps: list[Any], message: dict[str, Any], expect: dict[str, Any], **spec: Any) -> None:
    passes(steps, {"messages": [{**message, "expect": expect}]}, **spec)


def refused(error: str) -> dict[str, Any]:
    """Expects a permanent failure."""
    return {"outcome": "exhausted", "attempts": 1, "error": error}


def mistakes(steps: list[Any], *others: dict[str, Any], **spec: Any) -> str:
    """What `weir check` says of a flow that it refuses."""
    result = weir_on("check", BROKER, flow("f", QUEUE, steps, **spec), *others)
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stderr


def config_map(name: str, /, **keys: str | bytes) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name},
        "data": {key: it for key, it in keys.items() if isinstance(it, str)},
        "binaryData": {
            key: base64.b64encode(it).decode() for key, it in keys.items() if isinstance(it, bytes)
        },
    }
