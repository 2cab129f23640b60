"""Kept-alive connections while a worker stops. Python's client, used here, repeats no request."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from connect.pki import authority
from support import eventually
from web.helpers import Door

CALLERS = 16


def post(connection):
    connection.request("POST", "/", "order")
    response = connection.getresponse()
    response.read()
    return response


@pytest.mark.parametrize("secure", [False, True])
def test_busy_callers_are_told_to_close_and_no_request_breaks(weir, backend, secure):
    door = Door(tls={"secretName": "tls"}) if secure else Door()
    process = weir(
        door.flow({"http": {"url": backend.url}}, concurrency=2), authority().issue().secret("tls")
    )
    tls = authority().client() if secure else None
    connections = [door.connect(tls) for _ in range(CALLERS)]
    statuses = [post(connection).status for connection in connections]

    def call_until_told_to_close(connection):
        with contextlib.closing(connection):
            for _ in range(10_000):
                statuses.append((response := post(connection)).status)
                if response.will_close:
                    return True
        return False

    with ThreadPoolExecutor(CALLERS) as pool:
        told = pool.map(call_until_told_to_close, connections)
        backend.wait(10 * CALLERS)
        process.signal(signal.SIGTERM)
        assert all(told)
    assert (set(statuses), len(statuses), process.wait()) == ({202}, len(backend.requests), 0)


def test_an_idle_connection_takes_one_more_request(weir, door):
    process = weir(door.flow())
    with contextlib.closing(door.connect()) as connection:
        assert not post(connection).will_close
        process.signal(signal.SIGTERM)
        eventually(lambda: "stopping" in process.log())
        last = post(connection)
    assert (last.status, last.headers["Connection"], process.wait()) == (202, "close", 0)
