"""A real OpenSSH server that offers only SFTP."""

import subprocess
from pathlib import Path

from .network import LOOPBACK, Network
from .paths import tool
from .unprivileged import GID, UID, Unprivileged, daemon


def make_key(path: Path, kind: str = "ed25519", passphrase: str = "") -> str:
    """Writes a private key, and returns its public one."""
    size = ["-b", "2048"] if kind == "rsa" else []
    subprocess.run(
        [tool("ssh-keygen"), "-q", "-t", kind, *size, "-a", "1", "-N", passphrase, "-f", path], check=True
    )
    return path.with_suffix(".pub").read_text().strip()


class OpenSSH(Unprivileged):
    """Its one user has this machine's files, and `folder` as a home."""

    username = "weir"

    def __init__(self, network: Network = LOOPBACK) -> None:
        super().__init__(network)
        self.host_keys = {kind: make_key(self.folder / kind, kind) for kind in ("ed25519", "ecdsa", "rsa")}

    def known_hosts(self, kind: str = "ed25519", port: int | None = None) -> str:
        return f"[{self.host}]:{port or self.port} {self.host_keys[kind]}\n"

    def authorize(self, public_key: str) -> None:
        with (self.folder / "authorized").open("a") as keys:
            keys.write(f"{public_key}\n")

    def launch(self) -> None:
        hashing = [tool("openssl"), "passwd", "-6", "-stdin"]
        hashed = subprocess.check_output(hashing, input=self.password, text=True).strip()
        users = self.configure("passwd", f"{self.username}:{hashed}:{UID}:{GID}::{self.folder}:/bin/sh")
        groups = self.configure("group", f"{self.username}:x:{GID}:")
        keys = "\n".join(f"HostKey {self.folder / kind}" for kind in self.host_keys)
        config = self.configure(
            "sshd_config",
            f"""
            ListenAddress {self.host}:{self.port}
            {keys}
            AuthorizedKeysFile {self.folder}/authorized
            PidFile none
            StrictModes no
            UsePAM no
            DisableForwarding yes
            Subsystem sftp internal-sftp
            ForceCommand internal-sftp
            """,
        )
        self.run(
            [daemon("sshd"), "-D", "-e", "-f", config],
            LD_PRELOAD="libnss_wrapper.so",
            NSS_WRAPPER_PASSWD=str(users),
            NSS_WRAPPER_GROUP=str(groups),
        )
