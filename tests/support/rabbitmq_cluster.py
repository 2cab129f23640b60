"""Three real RabbitMQ nodes, joined into a cluster on loopback."""

from contextlib import ExitStack
from typing import Self

from .documents import Document
from .paths import tool
from .rabbitmq import RabbitMQ
from .server import Server
from .waiting import eventually


class PortMapper(Server):
    """Erlang's epmd, by which the nodes find each other."""

    def launch(self) -> None:
        self.run([tool("epmd")], ERL_EPMD_ADDRESS=self.host, ERL_EPMD_PORT=str(self.port))

    def probe(self) -> None:
        self.network.connect(self.port).close()


class RabbitMQCluster:
    """A context manager. A node that was killed comes back with its `launch`."""

    def __enter__(self) -> Self:
        names = [f"rabbit{number}@localhost" for number in range(3)]
        config = "".join(
            f"cluster_formation.classic_config.nodes.{index} = {name}\n" for index, name in enumerate(names)
        )
        self.nodes: list[RabbitMQ] = []
        with ExitStack() as stack:
            mapper = stack.enter_context(PortMapper())
            for name in names:
                self.nodes.append(node := RabbitMQ(config=config))
                stack.callback(node.close)
                node.node, node.epmd_port = name, mapper.port
                cookie = node.folder / ".erlang.cookie"
                cookie.write_text(mapper.folder.name)
                cookie.chmod(0o600)
                node.launch()
            self.wait_whole()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def wait_whole(self) -> None:
        def is_whole() -> bool:
            for node in self.nodes:
                node.probe()
            return len(self.nodes[0].api("nodes")) == len(self.nodes)

        eventually(is_whole, 240, "three nodes in one cluster")

    def documents(self) -> list[Document]:
        first, *others = self.nodes
        return first.documents(failoverUrls=[node.url for node in others])

    def declare(self, queue: str) -> None:
        self.nodes[0].declare(queue, {"x-queue-type": "quorum"})
        assert len(self.nodes[0].describe(queue)["replicas"].elements) == len(self.nodes)

    def leader(self, queue: str) -> RabbitMQ:
        """The node that leads this queue, once all three are up."""
        self.wait_whole()
        by_name = {node.node: node for node in self.nodes}
        return eventually(
            lambda: by_name.get(self.nodes[0].describe(queue).get("leader", "")), 60, "a leader"
        )
