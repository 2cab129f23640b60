"""A folder or a mailbox of one test's own, with what a person there could see and do."""

import email
import email.policy
import json
from email.message import EmailMessage

from connect.pki import TRUST, authority
from support import flow, policy, secret
from support.rig import backoff


def identity():
    issued = authority().issue()
    return issued.certificate, issued.key


class Place:
    def documents(self, *steps, source=None, retries=None, login=None, **spec):
        """`source`, `retries` and `login` are laid over the source, the policy and the Secret."""
        return [
            self.secrets(**(login or {})),
            policy("brief", **{"maxRetries": 2, "backoff": backoff("200ms"), **(retries or {})}),
            flow("inbox", self.source(**(source or {})), list(steps), retryPolicy="brief", **spec),
        ]

    def secrets(self, **login):
        fields = {"username": self.username, "password": self.server.password, **login}
        return [authority().secret(), secret("login", **{k: v for k, v in fields.items() if v is not None})]

    def source(self, **fields):
        return {self.kind: {**self.address(), **self.pace, **fields}}

    def call(self, backend):
        headers = {"Attempt": "${ attempt }", "Id": "${ header.JMSMessageID }"}
        return {"name": "erp", "http": {"url": backend.url, "headers": headers}}


class Folder(Place):
    """The server has this machine's files, so a test reads and writes them directly."""

    def __init__(self, server, scheme, path):
        self.server, self.scheme, self.path = server, scheme, path
        self.kind = "sftp" if scheme == "sftp" else "ftp"
        self.username, self.port = server.username, server.port
        self.pace = {"interval": "100ms", "minAge": "0s"}
        path.mkdir()

    def address(self, path=None, port=None):
        url = f"{self.scheme}://{self.server.host}:{port or self.port}{path or self.path}"
        proof = {"sftp": lambda: {"knownHosts": self.server.known_hosts(port=port)}, "ftp+insecure": dict}
        return {"url": url, "secretName": "login", **proof.get(self.scheme, lambda: {"tls": TRUST})()}

    def write(self, name, content):
        (self.path / ".draft").write_bytes(content)
        (self.path / ".draft").replace(self.path / name)

    def put(self, *texts):
        for text in texts:
            self.write(f"{text}.txt", text.encode())

    def text(self, request):
        return request.text

    def files(self, folder="."):
        return {each.name: each.read_bytes() for each in (self.path / folder).glob("*") if each.is_file()}

    def texts(self, folder="."):
        return sorted(text.decode() for name, text in self.files(folder).items() if name.endswith(".txt"))

    def reports(self):
        return [
            json.loads(text) for name, text in self.files("error").items() if name.endswith(".error.json")
        ]

    def notes(self):
        return len(self.files("error/.weir"))


class Mailbox(Place):
    kind = "mail"

    def __init__(self, server, username):
        self.server, self.username, self.port = server, username, server.tls_port
        self.pace = {"interval": "100ms"}
        self.client = server.client(username)

    def address(self, path="", port=None):
        return {"url": f"imaps://127.0.0.1:{port or self.port}{path}", "secretName": "login", "tls": TRUST}

    def deliver(self, mail, folder="INBOX", flags=None):
        assert self.client.append(folder, flags, None, mail.as_bytes(policy=email.policy.SMTP))[0] == "OK"

    def put(self, *texts, **where):
        for text in texts:
            mail = EmailMessage()
            mail["From"], mail["Subject"], mail["Message-ID"] = (
                "ann@example.com",
                text,
                f"<{text}@example.com>",
            )
            mail.set_content(text)
            self.deliver(mail, **where)

    def text(self, request):
        return request.json["text"].strip()

    def mails(self, folder="INBOX", search="ALL"):
        if self.client.select(folder, readonly=True)[0] != "OK":
            return []
        uids = b",".join(self.client.uid("SEARCH", search)[1][0].split()).decode()
        parts = self.client.uid("FETCH", uids, "(BODY.PEEK[])")[1] if uids else []
        found = [part[1] for part in parts if isinstance(part, tuple)]
        return [email.message_from_bytes(raw, policy=email.policy.default) for raw in found]

    def texts(self, folder="INBOX", search="ALL"):
        return sorted(mail["Subject"] for mail in self.mails(folder, search) if "ann@" in mail["From"])

    def reports(self):
        return [json.loads(mail.get_content()) for mail in self.mails("error") if "weir@" in mail["From"]]

    def notes(self):
        return len(self.mails("error-retries"))
