"""A server that runs with no rights but to its own files, and needs no account on this machine."""

import grp
import os
import pwd
import secrets
from collections.abc import Sequence
from pathlib import Path

from .network import LOOPBACK, Network
from .paths import tool
from .server import Server

NOBODY = 65534
IS_ROOT = os.geteuid() == 0
UID, GID = (NOBODY, NOBODY) if IS_ROOT else (os.geteuid(), os.getegid())
USER, GROUP = pwd.getpwuid(UID).pw_name, grp.getgrgid(GID).gr_name


def daemon(name: str) -> str:
    """The path of a server program, which is seldom on a user's PATH."""
    path = Path("/usr/sbin") / name
    return str(path) if path.exists() else tool(name)


class Unprivileged(Server):
    def __init__(self, network: Network = LOOPBACK) -> None:
        super().__init__(network)
        self.password = secrets.token_hex(12)

    def run(self, command: Sequence[str | Path], **env: str) -> None:
        # A user namespace gives root another ID and the same files, whose permissions then count.
        user = ["unshare", f"--map-user={UID}", f"--map-group={GID}"] if IS_ROOT else []
        super().run([*user, *command], **env)

    def probe(self) -> None:
        self.network.connect(self.port).close()

    def configure(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text("".join(f"{line.strip()}\n" for line in text.strip().splitlines()))
        return path
