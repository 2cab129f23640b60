"""What folders and mailboxes share, beyond the conformance suite."""

import json

from support import Proxy, Weir, eventually, run_weir
from support.rig import backoff


def test_a_report_names_its_flow_and_no_note_is_left(place, weir, backend):
    backend.answer(500)
    place.put("bad")
    weir(place.documents(place.call(backend)))
    eventually(lambda: place.texts("error") == ["bad"] and not place.texts() and place.notes() == 0)
    assert [report["flow"] for report in place.reports()] == ["inbox"]


def test_order_holds_through_a_failure_and_a_restart(place, weir, backend):
    backend.answer(500, 200)
    place.put("a", "b", "c")
    documents = place.documents(place.call(backend), retries={"backoff": backoff("3s")}, ordering="Queue")
    first = weir(documents)
    eventually(lambda: place.notes() == 1)
    first.kill()
    weir(documents)
    eventually(lambda: not place.texts())
    seen = [(place.text(request), request.headers["Attempt"]) for request in backend.requests]
    assert seen == [("a", "1"), ("a", "2"), ("b", "1"), ("c", "1")]


def test_deleting_is_a_choice(place, weir, backend):
    place.put("one")
    weir(place.documents(place.call(backend), source={"delete": True}))
    eventually(lambda: not place.texts())
    assert (len(backend.requests), place.texts("archive")) == (1, [])


def test_a_wrong_password_shows_and_a_rotated_one_needs_no_restart(place, weir, backend):
    process = weir(place.documents(place.call(backend), login={"password": "hunter2"}), ready=False)
    assert "refused the credentials in Secret login" in process.wait_poll("Failed")["poll"]["error"]
    place.put("one")
    process.write(place.documents(place.call(backend)))
    eventually(lambda: place.texts("archive") == ["one"])
    assert "hunter2" not in process.log() and place.server.password not in process.log()


def test_a_missing_folder_is_an_error(place, weir, backend):
    process = weir(place.documents(place.call(backend), source=place.address("/typo")), ready=False)
    error = process.wait_poll("Failed")["poll"]["error"]
    assert "typo on 127.0.0.1" in error and "no such" in error


def test_ping_names_the_stage_that_fails(place, backend, tmp_path):
    def ping(**settings):
        file = Weir(tmp_path / "ping", place.documents(place.call(backend), **settings)).file
        stages = json.loads(run_weir("ping", "inbox", "-f", file, "-o", "json").stdout)["stages"]
        stages = [each for each in stages if each["url"] != backend.url]
        return [(each["stage"], each["passed"]) for each in stages], stages[-1]["detail"]

    place.put("one")
    way = [("Name", True), ("Tcp", True), ("Tls", True)]
    assert ping() == ([*way, ("Login", True), ("Queue", True)], "it can be listed, and holds 1 for the flow")
    assert ping(login={"password": "wrong"})[0] == [*way, ("Login", False)]
    assert ping(source=place.address("/typo"))[0] == [*way, ("Login", True), ("Queue", False)]
    assert place.texts() == ["one"]


def test_an_item_is_not_run_again_for_a_connection_that_is_cut_meanwhile(place, weir, backend):
    with Proxy(place.port) as proxy:
        backend.answer(lambda _: proxy.cut() or 200)
        place.put("one")
        weir(place.documents(place.call(backend), source=place.address(port=proxy.port)))
        eventually(lambda: place.texts("archive") == ["one"])
        assert len(backend.requests) == 1


def test_items_that_an_edit_leaves_behind_show_in_the_status(place, weir, backend):
    backend.answer(400)
    place.put("bad")
    process = weir(place.documents(place.call(backend)))
    eventually(lambda: place.texts("error") == ["bad"])
    assert process.stop() == 0
    process.write(place.documents(place.call(backend), source={"errorTo": "failed"}))
    process.start()
    assert "error (1)" in eventually(lambda: process.status().get("degraded"))["message"]
