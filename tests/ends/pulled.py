"""A folder over SFTP or FTP, and a mailbox."""

import base64
import contextlib
import json
import uuid
from collections.abc import Iterator
from email.message import EmailMessage
from typing import Any

from files.places import Folder, Mailbox
from support import Document

from .end import Aside, End


def aside(content: bytes, report: Document) -> Aside:
    return Aside(content, report["attempts"], report["step"], report["error"])


class Pulled(End):
    """Its Secret has `name`, so that one flow can have two such ends."""

    def __init__(self, place: Any, name: str) -> None:
        self.place, self.name, self.port = place, name, place.port
        self.count = 0

    def needs(self) -> list[Document]:
        trust, login = self.place.secrets()
        return [trust, login | {"metadata": {"name": self.name}}]

    def address(self) -> Document:
        return {**self.place.address(port=self.port), "secretName": self.name}

    def source(self) -> Document:
        return {self.place.kind: {**self.address(), **self.place.pace}}

    def keeps_a_retry(self) -> bool:
        return bool(self.place.notes())


class Files(Pulled):
    place: Folder

    def put(self, *contents: bytes) -> None:
        for content in contents:
            self.count += 1
            self.place.write(f"{self.count:07}.bin", content)

    def finished(self) -> list[bytes]:
        return list(self.place.files("archive").values())

    def set_aside(self) -> list[Aside]:
        reports = {it: it.with_suffix(".bin.error.json") for it in self.place.path.glob("error/*.bin")}
        return [aside(it.read_bytes(), json.loads(report.read_text())) for it, report in reports.items()]

    def step(self) -> Document:
        return {self.place.kind: {**self.address(), "fileName": "${ header.JMSMessageID }.bin"}}

    def take(self) -> list[bytes]:
        taken = []
        for file in list(self.place.path.glob("*.bin")):
            moved = file.rename(self.place.path / ".taken")
            taken.append(moved.read_bytes())
        return taken


class Mail(Pulled):
    """An item is a mail's one attachment."""

    place: Mailbox

    @contextlib.contextmanager
    def visit(self) -> Iterator[Mailbox]:
        """With a connection of its own, since the server may have been killed since the last."""
        mailbox = Mailbox(self.place.server, self.place.username)
        with mailbox.client:
            yield mailbox

    def flow(self, name: str, steps: list[Document], **spec: object) -> Document:
        unpack = {"setBody": {"text": "${ json.attachments[0].content | b64decode }"}}
        return super().flow(name, [unpack, *steps], **spec)

    def put(self, *contents: bytes) -> None:
        with self.visit() as mailbox:
            for content in contents:
                mail = EmailMessage()
                mail["From"], mail["Message-ID"] = "ann@example.com", f"<{uuid.uuid4()}@example.com>"
                mail.add_attachment(content, "application", "octet-stream", filename="item.bin")
                mailbox.deliver(mail)

    def body_for(self, content: bytes) -> bytes:
        return json.dumps({"attachments": [{"content": base64.b64encode(content).decode()}]}).encode()

    def is_shown(self, content: bytes, body: str) -> bool:
        return base64.b64decode(json.loads(body)["attachments"][0]["content"]) == content

    def finished(self) -> list[bytes]:
        return [attachment(mail) for mail in self.place.mails("archive")]

    def set_aside(self) -> list[Aside]:
        with self.visit() as mailbox:
            mails = mailbox.mails("error")
        reports = {mail["In-Reply-To"]: mail.get_content() for mail in mails if "weir@" in mail["From"]}
        items = [mail for mail in mails if "ann@" in mail["From"]]
        return [aside(attachment(mail), json.loads(reports[mail["Message-ID"]])) for mail in items]


def attachment(mail: Any) -> bytes:
    return bytes(next(mail.iter_attachments()).get_content())
