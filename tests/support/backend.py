"""An HTTP back end that answers as a test tells it to, and records what it is asked."""

import contextlib
import json
import socket
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from .network import free_port
from .waiting import eventually


class HasBody:
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass
class Request(HasBody):
    method: str
    path: str
    headers: Message
    body: bytes
    time: float = field(default_factory=time.time)


@dataclass
class Reply:
    """Status 0 closes the connection without an answer."""

    status: int = 200
    body: bytes | str = b""
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0


Answer = int | Reply | Callable[[Request], int | Reply]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Listener"

    def handle(self) -> None:
        self.server.streams.add(self.connection)
        with contextlib.suppress(OSError):
            super().handle()
        self.server.streams.discard(self.connection)

    def respond(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionResetError
        reply = self.server.answer(Request(self.command, self.path, self.headers, body))
        time.sleep(reply.delay)
        if reply.status == 0:
            raise ConnectionResetError
        content = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response_only(reply.status)
        for name, value in ({"Content-Length": str(len(content))} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if content and self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_: Any) -> None:
        pass


class Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, address: tuple[str, int], answer: Callable[[Request], Reply]) -> None:
        super().__init__(address, Handler)
        self.answer = answer
        self.streams: set[socket.socket] = set()


class Backend:
    """Answers 200 until told otherwise. A context manager; with `tls` it serves HTTPS."""

    def __init__(self, tls: ssl.SSLContext | None = None, host: str = "127.0.0.1") -> None:
        self.host = host
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}"
        self.requests: list[Request] = []
        self._tls = tls
        self._answers: list[Answer] = [200]
        self._lock = threading.Lock()
        self._listener: Listener | None = None

    def answer(self, *answers: Answer) -> None:
        """Gives each answer once, and the last for ever. A function runs on the request's own thread."""
        with self._lock:
            self._answers = list(answers)

    def wait(self, count: int = 1, timeout: float = 60) -> list[Request]:
        """All requests so far, once there are at least `count`."""
        eventually(lambda: len(self.requests) >= count, timeout, f"{count} requests")
        return list(self.requests)

    def _respond(self, request: Request) -> Reply:
        with self._lock:
            self.requests.append(request)
            answer = self._answers.pop(0) if len(self._answers) > 1 else self._answers[0]
        reply = answer(request) if callable(answer) else answer
        return Reply(reply) if isinstance(reply, int) else reply

    def start(self) -> Self:
        self._listener = listener = Listener((self.host, self.port), self._respond)
        if self._tls:
            listener.socket = self._tls.wrap_socket(listener.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=listener.serve_forever, args=(0.1,), daemon=True).start()
        return self

    def stop(self) -> None:
        """Drops its connections and refuses new ones, until `start`."""
        listener, self._listener = self._listener, None
        if listener:
            listener.shutdown()
            listener.server_close()
            for stream in list(listener.streams):
                with contextlib.suppress(OSError):
                    stream.shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
