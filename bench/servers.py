"""The brokers and the database that all peers share, each started when it is first needed."""

import subprocess
import tempfile
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

from kafka import KafkaConsumer

from support import LOOPBACK, Artemis, Broker, Network, PostgreSQL, RabbitMQ, free_port
from support.ftp import Vsftpd
from support.imap import Dovecot
from support.kafka import Kafka
from support.sftp import OpenSSH

from .cases import Case

TRUST_PASSWORD = "unused"


class Servers(ExitStack):
    def __init__(self, network: Network = LOOPBACK) -> None:
        super().__init__()
        self.network = network
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="weir-bench-")))
        self.tls_port = free_port()
        self._met: set[tuple[object, ...]] = set()

    def is_first_meeting(self, peer: str, case: Case) -> bool:
        """A server loads code for its first client of each kind, which is no part of that client's start."""
        meeting, known = (peer, case.broker, case.scenario.tls, case.scenario.pulls), len(self._met)
        self._met.add(meeting)
        return len(self._met) > known

    def broker(self, name: str) -> Broker:
        return self.rabbitmq if name == "rabbitmq" else self.artemis

    @cached_property
    def rabbitmq(self) -> RabbitMQ:
        config = (
            f"listeners.ssl.1 = {self.network.host}:{self.tls_port}\n"
            f"ssl_options.certfile = {self.certificate}\n"
            f"ssl_options.keyfile = {self.folder}/key.pem\n"
            "ssl_options.verify = verify_none\n"
            "session_max_per_connection = 1024\n"  # JMS takes one for each thread
        )
        return self.enter_context(RabbitMQ(self.network, config, light=False))

    @cached_property
    def artemis(self) -> Artemis:
        return self.enter_context(Artemis(self.network, light=False))

    @cached_property
    def postgres(self) -> PostgreSQL:
        return self.enter_context(PostgreSQL(self.network, "fsync = on"))

    @cached_property
    def sftp(self) -> OpenSSH:
        return self.enter_context(OpenSSH())

    @cached_property
    def ftp(self) -> Vsftpd:
        return self.enter_context(Vsftpd())

    @cached_property
    def mail(self) -> Dovecot:
        return self.enter_context(Dovecot((self.certificate, self.folder / "key.pem")))

    @cached_property
    def kafka(self) -> Kafka:
        server = self.enter_context(Kafka(self.network, light=False))
        # The first group makes Kafka set up its coordinator, which is no part of a peer's start.
        server.declare("first")
        server.send("first", [{"value": b""}])
        settings = {"group_id": "first", "auto_offset_reset": "earliest", "consumer_timeout_ms": 60_000}
        with closing(KafkaConsumer("first", bootstrap_servers=server.address, **settings)) as consumer:
            next(consumer)
        return server

    @cached_property
    def certificate(self) -> Path:
        """RabbitMQ's own, self-signed."""
        self._run(
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -keyout key.pem -out cert.pem "
            f"-addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:{self.network.host}"
        )
        return self.folder / "cert.pem"

    @cached_property
    def trust_store(self) -> Path:
        self._run(
            f"keytool -importcert -noprompt -file {self.certificate.name} "
            f"-keystore trust -storepass {TRUST_PASSWORD}"
        )
        return self.folder / "trust"

    def _run(self, command: str) -> None:
        subprocess.run(command.split(), cwd=self.folder, check=True, capture_output=True)
