"""GnuPG, as the other side of a PGP exchange."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from .documents import Document, secret


class GnuPG:
    """A keyring of its own. A context manager, which ends its agent."""

    def __enter__(self) -> Self:
        # An agent's socket needs a short path.
        self.home = Path(tempfile.mkdtemp(prefix="gpg-"))
        (self.home / "gpg-agent.conf").write_text("s2k-count 65536\n")
        return self

    def __exit__(self, *_: object) -> None:
        subprocess.run(["gpgconf", "--homedir", self.home, "--kill", "all"], check=False)
        shutil.rmtree(self.home, ignore_errors=True)

    def run(self, *arguments: str, given: bytes = b"", passphrase: str = "") -> tuple[bytes, str]:
        """What it writes, and its status lines."""
        options = ["--batch", "--status-fd=2", "--trust-model=always", "--pinentry-mode=loopback"]
        command = ["gpg", f"--homedir={self.home}", *options, "--passphrase", passphrase, *arguments]
        result = subprocess.run(command, input=given, capture_output=True, check=False)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout, result.stderr.decode()

    def make(self, name: str, kind: str = "future-default", *options: str, passphrase: str = "") -> str:
        """The fingerprint of a key with a subkey to encrypt. It expires a year after it was made."""
        arguments = ["--quick-generate-key", f"{name} <{name}@example.com>", kind, "default", "1y"]
        _, status = self.run(*options, *arguments, passphrase=passphrase)
        return status.split("KEY_CREATED ")[1].split()[1]

    def public(self, name: str, *owners: str) -> Document:
        blocks = [self.run("--armor", "--export", f"{owner}@")[0].decode() for owner in owners]
        return secret(name, publicKey="\n".join(blocks))

    def private(self, name: str, owner: str, passphrase: str = "") -> Document:
        key, _ = self.run("--armor", "--export-secret-keys", f"{owner}@", passphrase=passphrase)
        return secret(name, privateKey=key.decode(), passphrase=passphrase)
