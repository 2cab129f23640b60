"""A real RabbitMQ node."""

import base64
import json
import subprocess
from typing import Any
from urllib.parse import quote

from proton import Link, Message, symbol

from .amqp import decode, encode
from .broker import Broker
from .network import LOOPBACK, Network, free_port
from .paths import TOOLS, tool
from .server import Server

LIGHT = "+S 1:1 +SDcpu 1:1 +sbwt none +sbwtdcpu none +sbwtdio none"


class RabbitMQ(Server, Broker):
    """`config` is added to rabbitmq.conf. `light=False` lets Erlang use every core, for benchmarks."""

    type = "RabbitMQ"

    def __init__(
        self, network: Network = LOOPBACK, config: str = "", plugins: tuple[str, ...] = (), light: bool = True
    ) -> None:
        super().__init__(network)
        self.config = config
        self.plugins = ("rabbitmq_management", *plugins)
        self.light = light
        self.admin_port = free_port()
        self.node = "rabbit@localhost"
        # The nodes of a cluster share one, which outlives each of them.
        self.epmd_port: int | None = None

    def launch(self) -> None:
        (self.folder / "plugins").write_text(f"[{','.join(self.plugins)}].")
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {self.host}:{self.port}\n"
            f"management.tcp.ip = {self.host}\n"
            f"management.tcp.port = {self.admin_port}\n"
            "management_agent.disable_metrics_collector = true\n"
            "distribution.listener.interface = 127.0.0.1\n"
            f"default_user = {self.username}\n"
            f"default_pass = {self.password}\n"
            f"{self.config}\n"
        )
        self.env = env = {
            "PATH": f"{TOOLS}/servers/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self.folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self.epmd_port or free_port()),
            "RABBITMQ_NODENAME": self.node,
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONFIG_FILE": f"{self.folder}/rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": f"{self.folder}/plugins",
            "RABBITMQ_MNESIA_BASE": f"{self.folder}/data",
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": LIGHT if self.light else "",
            # Makes the start script exec the VM, so that signals reach it.
            "RUNNING_UNDER_SYSTEMD": "true",
        }
        # Left to itself, Erlang starts epmd as a daemon that outlives the node.
        if not self.epmd_port:
            self.run([tool("epmd")], **env)
        self.run([TOOLS / "servers/lib/rabbitmq/sbin/rabbitmq-server"], **env)

    def probe(self) -> None:
        self.client().close()
        self.connections()

    def set_alarm(self, raised: bool) -> None:
        """Raises or clears the memory alarm, by moving the watermark."""
        command = [f"{TOOLS}/servers/lib/rabbitmq/sbin/rabbitmqctl", "set_vm_memory_high_watermark"]
        env = self.env | {"LANG": "C.UTF-8"}
        subprocess.run(
            [*self.network.prefix, *command, "0.000001" if raised else "0.6"],
            env=env,
            check=True,
            capture_output=True,
            timeout=120,
        )

    def api(self, path: str, method: str = "GET", body: Any = None) -> Any:
        """Calls the HTTP management API, for users, virtual hosts, policies and bindings."""
        login = base64.b64encode(f"{self.username}:{self.password}".encode()).decode()
        text = self.network.http(
            self.admin_port, f"/api/{path}", method, body, {"Authorization": f"Basic {login}"}
        )
        return json.loads(text or "null")

    def add_user(self, username: str, password: str, virtual_host: str = "/") -> None:
        """Adds a user with every permission on `virtual_host`, or changes its password."""
        self.api(f"users/{username}", "PUT", {"password": password, "tags": ""})
        everything = dict.fromkeys(("configure", "write", "read"), ".*")
        self.api(f"permissions/{quote(virtual_host, safe='')}/{username}", "PUT", everything)

    def connections(self, username: str | None = None) -> int:
        return sum(username in (None, each["user"]) for each in self.api("connections"))

    def address(self, queue: str) -> str:
        return f"/queues/{quote(queue, safe='')}"

    def declare(self, queue: str, arguments: dict[str, Any] | None = None) -> None:
        """Makes a durable queue; `arguments` such as {"x-queue-type": "quorum"}."""
        self.api(
            f"queues/%2F/{quote(queue, safe='')}", "PUT", {"durable": True, "arguments": arguments or {}}
        )

    def subscribe(self, topic: str, name: str) -> str:
        self.declare(name)
        self.api(f"bindings/%2F/e/amq.topic/q/{name}", "POST", {"routing_key": topic})
        return name

    def delete(self, queue: str) -> None:
        self.api(f"queues/%2F/{quote(queue, safe='')}", "DELETE")

    def queues(self) -> list[str]:
        return [each["name"] for each in self.api("queues")]

    def depth(self, queue: str) -> int:
        return int(self.describe(queue)["message_count"])

    def describe(self, queue: str) -> dict[str, Any]:
        """A queue's type, arguments and counts. These are current, where the HTTP API's lag by seconds."""
        with self.client() as client:
            requests, replies = client.session.sender("management"), client.session.receiver("management")
            for link in (requests, replies):
                link.source.address = link.target.address = "/management"
                link.snd_settle_mode = Link.SND_SETTLED
                link.properties = {symbol("paired"): True}
                link.open()
            replies.flow(1)
            client.expect(lambda: requests.credit > 0, requests)
            request = Message(id="1", address=self.address(queue), subject="GET", reply_to="$me")
            null_value = b"\x00\x53\x77\x40"
            client.transfer(requests, encode(request) + null_value).settle()
            reply = decode(client.receive(replies, 1, 60)[0])
        if reply.subject != "200":
            raise OSError(f"queue {queue}: {reply.subject} {reply.body}")
        return dict(reply.body)
