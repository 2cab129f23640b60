"""Real PostgreSQL and Mailpit servers."""

import contextlib
import glob
import json
import os
import signal
import subprocess
import uuid
from collections.abc import Iterator
from typing import Any

from .network import LOOPBACK, Network, free_port
from .paths import TOOLS, tool
from .server import Server
from .waiting import eventually


def working_folders() -> Iterator[str]:
    for link in glob.iglob("/proc/[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            yield os.readlink(link)


class PostgreSQL(Server):
    """`config` is added to postgresql.conf."""

    stop_signal = signal.SIGINT
    username = "weir"
    password = "change-me"

    def __init__(self, network: Network = LOOPBACK, config: str = "") -> None:
        super().__init__(network)
        self.config = config

    def launch(self) -> None:
        # PostgreSQL refuses root. A user namespace gives it another ID and the same files.
        user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
        programs, data = TOOLS / "servers/bin", self.folder / "data"
        if not data.exists():
            (self.folder / "password").write_text(self.password)
            options = [
                "--auth=scram-sha-256",
                "--pwfile=password",
                "--encoding=UTF8",
                "--no-locale",
                "--no-sync",
            ]
            command = [*user, f"{programs}/initdb", "-D", str(data), "-U", self.username, *options]
            subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)
            with (data / "postgresql.conf").open("a") as conf:
                conf.write(f"listen_addresses = '{self.host}'\nport = {self.port}\nfsync = off\n")
                conf.write(f"unix_socket_directories = ''\nmax_connections = 200\n{self.config}\n")
            with (data / "pg_hba.conf").open("a") as hba:
                hba.write("host all all all scram-sha-256\n")
        self.run([*user, programs / "postgres", "-D", data])

    def kill(self) -> None:
        """Its other processes have groups of their own and end by themselves. Until then no server starts."""
        super().kill()
        data = os.path.realpath(self.folder / "data")
        eventually(lambda: data not in working_folders(), what="PostgreSQL's processes to end")

    def probe(self) -> None:
        self.sql("select 1")

    def uri(self, database: str = "postgres") -> str:
        return f"postgres://{self.username}:{self.password}@{self.host}:{self.port}/{database}"

    def new_database(self) -> str:
        """The URI of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self.sql(f"create database {name}")
        return self.uri(name)

    def sql(self, statement: str, uri: str | None = None) -> str:
        """What psql prints for `statement`: a line for each row, with `|` between columns."""
        command = [*self.network.prefix, tool("psql"), "-XAtq", "-c", statement, uri or self.uri()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        if done.returncode:
            raise OSError(done.stderr)
        return done.stdout.strip()


class Mailpit(Server):
    """An SMTP server on `port` that keeps what it gets. `options` are added to its command line."""

    def __init__(self, network: Network = LOOPBACK, options: tuple[str, ...] = ()) -> None:
        super().__init__(network)
        self.options = options
        self.admin_port = free_port()

    def launch(self) -> None:
        listen = [f"--smtp={self.host}:{self.port}", f"--listen={self.host}:{self.admin_port}"]
        offline = ["--disable-version-check", "--smtp-disable-rdns"]
        self.run([tool("mailpit"), "--database=mail.db", *listen, *offline, *self.options])

    def probe(self) -> None:
        self.api("messages")
        with self.network.connect(self.port):
            pass

    def api(self, path: str) -> Any:
        return json.loads(self.network.http(self.admin_port, f"/api/v1/{path}"))

    def messages(self, to: str) -> list[dict[str, Any]]:
        """The mails to an address, oldest first, as Mailpit describes them: Subject, Text, From, ..."""
        found = self.api(f"search?query=to:{to}")["messages"]
        return [self.api(f"message/{each['ID']}") for each in reversed(found)]
