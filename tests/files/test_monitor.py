"""The commands on a folder's or a mailbox's exhausted items."""

import json
from email.message import EmailMessage

from monitor.helpers import Commands
from support import eventually

REPLAY = ("dead-letters", "replay", "inbox", "--yes")


def dead(run, count):
    eventually(lambda: len(run.json("dead-letters", "list", "inbox")) == count)
    return run.json("dead-letters", "show", "inbox", "--all")


def test_a_replay_that_fails_again_has_one_new_report_and_then_leaves_nothing(place, weir, backend):
    backend.answer(400, 422, 200)
    place.put("order")
    run = Commands(weir(place.documents(place.call(backend))))
    dead(run, 1)
    run(*REPLAY, "--all", "--header", "Approved=yes")
    eventually(lambda: ["HTTP 422" in report["error"] for report in place.reports()] == [True])
    (again,) = dead(run, 1)
    assert "HTTP 422" in again["error"] and again["headers"]["Approved"] == "yes"
    run(*REPLAY, "--all")
    eventually(lambda: place.texts("archive") == ["order"] and not place.reports() and not place.notes())
    assert len({request.headers["Id"] for request in backend.requests}) == 1


def test_files_of_one_name_stay_apart_from_each_other_and_from_a_new_one(folder, weir, backend):
    backend.answer(400, 400, 400, 200)
    call = {"http": {"url": backend.url, "headers": {"Name": "${ header.FileName }"}}}
    worker = weir(folder.documents(call, source={"pattern": "orders.csv"}))
    run = Commands(worker)
    for count, content in enumerate([b"a", b"bb", b"ccc"], 1):
        folder.write("orders.csv", content)
        handles = {each["body"]: each["handle"] for each in dead(run, count)}
    assert worker.stop() == 0
    run("dead-letters", "delete", "inbox", handles["bb"], "--yes")
    run(*REPLAY, "--all")
    folder.write("orders.csv", b"new")
    worker.start()
    eventually(lambda: sorted(folder.files("archive").values()) == [b"a", b"ccc", b"new"])
    assert {request.headers["Name"] for request in backend.requests} == {"orders.csv"}
    eventually(lambda: not folder.files("error"))


def test_mails_of_one_id_stay_apart_and_one_that_looks_like_a_report_is_listed(mailbox, weir, backend):
    backend.answer(lambda request: {"a": 400, "b": 422, "c": 413}[mailbox.text(request)])
    for text, sender in [("a", "ann@example.com"), ("b", "ann@example.com"), ("c", "weir@weir.invalid")]:
        mail = EmailMessage()
        mail["From"], mail["Subject"], mail["Message-ID"] = sender, "Failed: order", "<same@example.com>"
        mail.set_content(text)
        mailbox.deliver(mail)
    run = Commands(weir(mailbox.documents(mailbox.call(backend))))
    shown = {json.loads(each["body"])["text"].strip(): each for each in dead(run, 3)}
    assert [shown[text]["error"][:8] for text in "abc"] == ["HTTP 400", "HTTP 422", "HTTP 413"]
    run("dead-letters", "delete", "inbox", shown["b"]["id"], "--yes")
    assert sorted(each["error"][:8] for each in dead(run, 2)) == ["HTTP 400", "HTTP 413"]


def test_a_replayed_mail_goes_back_as_read_if_mails_stay(mailbox, weir, backend):
    backend.answer(400, 200)
    mailbox.put("order")
    run = Commands(weir(mailbox.documents(mailbox.call(backend), source={"markRead": True})))
    dead(run, 1)
    run(*REPLAY, "--all")
    eventually(lambda: mailbox.texts(search="SEEN") == ["order"] and not mailbox.mails("error"))
    assert len(backend.requests) == 2


def test_a_huge_file_is_listed_and_deleted_without_being_read(folder, weir, backend):
    with (folder.path / "huge.bin").open("wb") as huge:
        huge.truncate(50 << 30)
    run = Commands(weir(folder.documents(folder.call(backend))))
    (shown,) = eventually(lambda: run.json("dead-letters", "show", "inbox", "--all"))
    assert (shown["size"], "body" in shown) == (50 << 30, False) and shown["place"].endswith("error/huge.bin")
    assert "error/huge.bin" in run("dead-letters", "list", "inbox").stdout
    refused = run("dead-letters", "export", "inbox", "--all", code=1)
    assert not refused.stdout and "huge.bin is too large" in refused.stderr
    run("dead-letters", "delete", "inbox", "--all", "--yes")
    assert not folder.files("error")


def test_a_shared_error_folder_and_a_former_one(sftp, weir, backend):
    (sftp.path / "error").mkdir()
    released = {"id": "1", "name": "old.txt", "source": "", "step": "erp", "error": "HTTP 400", "attempts": 1}
    for name, flow in [("old.txt", "inbox"), ("other.txt", "other"), ("stray.txt", None)]:
        sftp.write(f"error/{name}", name.encode())
        if flow:
            report = released | {"flow": flow, "failedAt": "2020-01-01T03:00:00.000Z"}
            sftp.write(f"error/{name}.error.json", json.dumps(report).encode())
    worker = weir(sftp.documents(sftp.call(backend)))
    assert worker.stop() == 0
    worker.write(sftp.documents(sftp.call(backend), source={"errorTo": "failed"}))
    run = Commands(worker.start().wait_ready())
    assert run.json("status", "inbox")["live"]["deadLetters"] == 2
    left = run(*REPLAY, "--all").stderr
    assert "1 from flow other" in left and "1 from an unknown source" in left
    run(*REPLAY, "--error", "something other than Weir")
    eventually(lambda: sftp.texts("archive") == ["old.txt", "stray.txt"])
    assert sftp.texts("error") == ["other.txt"]


def test_a_sent_message_cannot_name_a_file_outside_its_folder(folder, weir, backend):
    run = Commands(weir(folder.documents(folder.call(backend))))
    run("send", "inbox", "--text", "order", "--id", "4711", "--header", "FileName=../../a.txt")
    assert backend.wait()[0].headers["Id"] == "4711"
    eventually(lambda: folder.files("archive") == {"_.._a.txt": b"order"} and not folder.files("error"))
