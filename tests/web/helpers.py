"""A flow behind an HTTP or SOAP source, and a caller for it."""

import http.client
import json
import ssl
from dataclasses import dataclass
from email.message import Message
from typing import Any
from xml.etree import ElementTree

from support import Document, flow, free_port
from support.backend import HasBody

SOAP11 = "http://schemas.xmlsoap.org/soap/envelope/"
SOAP12 = "http://www.w3.org/2003/05/soap-envelope"
AWKWARD = "a\"b'c/d\\e <f>&g=h?#% ${ 1 } é"


@dataclass
class Answer(HasBody):
    status: int
    headers: Message
    body: bytes


class Door:
    """A source with `settings`. It lets in anyone, unless they say otherwise."""

    def __init__(self, kind: str = "http", **settings: Any) -> None:
        self.port = settings.setdefault("port", free_port())
        self.source = {kind: {"auth": {"none": {}}, **settings}}

    def flow(self, *steps: Document, name: str = "f", **spec: Any) -> Document:
        return flow(name, self.source, list(steps), **spec)

    def connect(self, tls: ssl.SSLContext | None = None) -> http.client.HTTPConnection:
        if tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def call(
        self,
        body: Any = b"",
        headers: dict[str, str] | None = None,
        path: str = "/",
        method: str = "POST",
        tls: ssl.SSLContext | None = None,
    ) -> Answer:
        """A dict is sent as JSON, and an iterator in chunks."""
        body = json.dumps(body) if isinstance(body, dict) else body
        connection = self.connect(tls)
        try:
            connection.request(method, path, body.encode() if isinstance(body, str) else body, headers or {})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()


def errors(process: Any, flow: str | None = None) -> str:
    """What the flow's status says of its steps."""
    return " | ".join(error["message"] for error in process.status(flow).get("errors", []))


def envelope(payload: str, namespace: str = SOAP11, header: str = "") -> str:
    parts = f"<e:Header>{header}</e:Header><e:Body>{payload}</e:Body>"
    return f'<e:Envelope xmlns:e="{namespace}">{parts}</e:Envelope>'


def fault(code: str, reason: str = "no such article") -> str:
    detail = '<detail><Code xmlns="urn:erp">7</Code></detail>'
    return envelope(
        f"<e:Fault><faultcode>e:{code}</faultcode><faultstring>{reason}</faultstring>{detail}</e:Fault>"
    )


def payload(text: bytes | str, namespace: str = SOAP11) -> ElementTree.Element:
    root = ElementTree.fromstring(text)
    assert root.tag == f"{{{namespace}}}Envelope"
    (only,) = root.findall(f"{{{namespace}}}Body/*")
    return only
