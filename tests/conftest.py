"""Fixtures for every test. Servers start on first use and are shared by the whole run.

A test that stops a server, or counts its connections, makes its own: `with RabbitMQ() as broker:`.
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from files.places import Mailbox, identity  # noqa: E402
from support import Artemis, Backend, Broker, Mailpit, PostgreSQL, RabbitMQ, Weir, shared  # noqa: E402
from support.ftp import Vsftpd  # noqa: E402
from support.imap import Dovecot  # noqa: E402
from support.kafka import Kafka  # noqa: E402
from support.rig import Rig  # noqa: E402
from support.server import close_shared  # noqa: E402
from support.sftp import OpenSSH  # noqa: E402
from support.weir import Documents  # noqa: E402


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--broker", metavar="FILE", help="run tests/conformance against the MessageBroker in FILE"
    )


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        return
    run = Path(tempfile.mkdtemp(prefix="weir-tests-"))
    os.environ.update(WEIR_TEST_RUN=str(run), WEIR_TEST_OWNER=str(os.getpid()))

    @config.add_cleanup
    def clean_up() -> None:
        close_shared(run)
        shutil.rmtree(run, ignore_errors=True)


@pytest.fixture(scope="session")
def rabbitmq() -> RabbitMQ:
    return shared("rabbitmq", RabbitMQ)


@pytest.fixture(scope="session")
def artemis() -> Artemis:
    return shared("artemis", Artemis)


@pytest.fixture(scope="session")
def postgres() -> PostgreSQL:
    return shared("postgres", PostgreSQL)


@pytest.fixture(scope="session")
def mailpit() -> Mailpit:
    return shared("mailpit", Mailpit)


@pytest.fixture(scope="session")
def kafka() -> Kafka:
    return shared("kafka", Kafka)


# Each of pytest's processes has a CA of its own, and so its own file and mail servers.
@pytest.fixture(scope="session")
def openssh() -> Iterator[OpenSSH]:
    with OpenSSH() as server:
        yield server


@pytest.fixture(scope="session")
def vsftpd() -> Iterator[Vsftpd]:
    with Vsftpd(identity()) as server:
        yield server


@pytest.fixture(scope="session")
def vsftpd_plain() -> Iterator[Vsftpd]:
    with Vsftpd() as server:
        yield server


@pytest.fixture(scope="session")
def vsftpd_implicit() -> Iterator[Vsftpd]:
    with Vsftpd(identity(), "implicit_ssl=YES") as server:
        yield server


@pytest.fixture(scope="session")
def dovecot() -> Iterator[Dovecot]:
    with Dovecot(identity()) as server:
        yield server


@pytest.fixture
def mailbox(dovecot: Dovecot, name: str) -> Iterator[Mailbox]:
    place = Mailbox(dovecot, name)
    with place.client:
        yield place


@pytest.fixture
def name() -> str:
    """A name that no other test uses, for queues and whatever else lives on a shared server."""
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture
def backend() -> Iterator[Backend]:
    with Backend() as started:
        yield started


@pytest.fixture
def weir(tmp_path: Path) -> Iterator[Callable[..., Weir]]:
    """Starts `weir run` on the given documents and, unless `ready=False`, waits until its flows are ready."""
    started: list[Weir] = []

    def start(*documents: Documents, ready: bool = True, env: dict[str, str] | None = None) -> Weir:
        process = Weir(tmp_path / f"weir-{len(started)}", *documents, env=env)
        started.append(process.start())
        return process.wait_ready() if ready else process

    yield start
    for process in started:
        process.kill()
        print(f"--- {process.folder}/log\n{process.log()[-6000:]}")


@pytest.fixture
def rig_on(weir: Callable[..., Weir], backend: Backend, name: str) -> Callable[..., Rig]:
    """Makes the queues for one flow on a broker; the settings go to the source queue's `declare`."""

    def make(broker: Broker, **settings: object) -> Rig:
        rig = Rig(broker, name, backend, weir)
        rig.declare(**settings)
        return rig

    return make
