"""What is particular to files as a source."""

import threading
import time

from support import Reply, consistently, eventually
from support.rig import backoff

MEBIBYTE = 1 << 20


def test_a_file_arrives_whole_with_its_name(folder, weir, backend):
    files = {"Aufträge März {1}.CSV": bytes(range(256)) * 5000, "-empty.csv": b""}
    others = ["notes.txt", ".hidden.csv", "big.csv.filepart"]
    for name, content in (files | dict.fromkeys(others, b"x")).items():
        folder.write(name, content)
    (folder.path / "folder.csv").mkdir()
    query = {"name": "${ header.FileName }", "size": "${ header.FileSize }"}
    weir(folder.documents({"http": {"url": backend.url, "query": query}}, source={"pattern": "*.csv"}))
    eventually(lambda: folder.files("archive") == files)
    assert {request.path: request.body for request in backend.requests} == {
        "/?name=Auftr%C3%A4ge%20M%C3%A4rz%20%7B1%7D.CSV&size=1280000": files["Aufträge März {1}.CSV"],
        "/?name=-empty.csv&size=0": b"",
    }
    assert backend.requests[0].headers["Content-Type"] == "text/csv"
    assert sorted(folder.files()) == sorted(others)


def test_a_file_that_is_still_being_written_is_left_alone(folder, weir, backend):
    weir(folder.documents(folder.call(backend), source={"minAge": "2s"}))
    with (folder.path / "slow.txt").open("wb", buffering=0) as file:
        for _ in range(25):
            file.write(b"line\n")
            time.sleep(0.1)
    assert backend.wait()[0].body == b"line\n" * 25


def test_a_file_that_is_replaced_while_it_runs_is_run_again(folder, weir, backend):
    def replace(_):
        folder.write("orders.txt", b"second version")
        return 200

    backend.answer(replace, 200)
    folder.write("orders.txt", b"first")
    weir(folder.documents(folder.call(backend)))
    eventually(lambda: folder.texts("archive") == ["second version"])
    assert [request.text for request in backend.requests] == ["first", "second version"]


def test_no_archived_or_failed_file_is_overwritten(folder, weir, backend):
    backend.answer(lambda request: 400 if request.text.startswith("bad") else 200)
    weir(folder.documents(folder.call(backend), source={"archiveTo": "../done/2027"}))
    good, bad = ["good", "good again", "good once more"], ["bad", "bad again"]
    for text in good + bad:
        folder.write("orders.txt", text.encode())
        eventually(lambda: not folder.texts())
    assert (folder.texts("../done/2027"), folder.texts("error"), len(folder.reports())) == (good, bad, 2)
    assert folder.files("../done/2027")["orders.txt"] == b"good"


def test_a_file_that_cannot_be_read_shows_and_blocks_no_other(folder, weir, backend):
    folder.put("locked")
    (folder.path / "locked.txt").chmod(0)
    process = weir(folder.documents(folder.call(backend)))

    def trouble():
        return process.status().get("degraded", {}).get("message", "")

    assert "cannot read locked.txt" in eventually(trouble)
    folder.put("good")
    eventually(lambda: folder.texts("archive") == ["good"])
    (folder.path / "locked.txt").chmod(0o600)
    eventually(lambda: folder.texts("archive") == ["good", "locked"] and not trouble())


def test_a_file_with_a_latin_1_name_runs_and_keeps_its_name(folder, weir, backend):
    latin = "Gr\udcf6\udcdfe.txt"
    folder.write(latin, b"latin")
    folder.write("Größe.txt", b"unicode")
    name = {"setBody": {"text": "${ header.FileName } ${ body }"}}
    weir(folder.documents(name, folder.call(backend), source={"pattern": "Größe*"}))
    eventually(lambda: folder.files("archive") == {latin: b"latin", "Größe.txt": b"unicode"})
    assert sorted(request.text for request in backend.requests) == ["Größe.txt latin", "Größe.txt unicode"]


def test_a_file_that_cannot_be_archived_is_held_and_not_run_again(folder, weir, backend):
    (folder.path / "archive").mkdir(mode=0o500)
    folder.put("one")
    process = weir(folder.documents(folder.call(backend)))
    assert "cannot move one.txt" in eventually(lambda: process.status().get("degraded"))["message"]
    consistently(lambda: len(backend.requests) == 1, 0.5)
    (folder.path / "archive").chmod(0o700)
    eventually(lambda: folder.texts("archive") == ["one"] and not process.status().get("degraded"))


def test_a_file_that_is_too_large_to_load_is_set_aside_unread(folder, weir, backend):
    with (folder.path / "huge.bin").open("wb") as file:
        file.truncate(4096 * MEBIBYTE)
    weir(folder.documents(folder.call(backend)))
    eventually((folder.path / "error/huge.bin").exists)
    (folder.path / "error/huge.bin").unlink()
    assert "larger than 64 MiB" in folder.reports()[0]["error"]
    assert not backend.requests


def split(folder, backend, csv=None, **more):
    step = {"split": {"csv": csv or {}, "call": "row"}}
    return folder.documents(step, processes={"row": [folder.call(backend)]}, **more)


def large_csv(rows):
    """As a spreadsheet saves it, and about 2.5 MiB."""
    note = "Größe; über\r\n" * (5 * MEBIBYTE // 2 // 13 // rows)
    lines = ["Orders of March", "id;note", *(f'{number:04};"{note}"' for number in range(rows)), ";"]
    return "\r\n".join(lines).encode("windows-1252"), note


SPREADSHEET = {"charset": "windows-1252", "skipLines": 1}


def test_a_large_csv_goes_on_at_its_row_after_a_failure_and_a_stop(folder, weir, backend):
    content, note = large_csv(60)
    failed, reached = threading.Event(), threading.Event()

    def answer(request):
        if request.json["id"] == "0010" and not failed.is_set():
            failed.set()
            return 500
        if request.json["id"] == "0030":
            reached.set()
        return Reply(delay=0.1 if reached.is_set() and first.process.poll() is None else 0)

    backend.answer(answer)
    documents = split(folder, backend, SPREADSHEET)
    first = weir(documents)
    folder.write("orders.csv", content)
    assert reached.wait(120)
    assert first.stop() == 0
    assert "orders.csv" in folder.files()
    weir(documents)
    eventually(lambda: folder.files("archive"))
    numbers = [*range(11), *range(10, 60)]
    assert [request.json for request in backend.requests] == [
        {"id": f"{n:04}", "note": note} for n in numbers
    ]
    assert [int(request.headers["Id"].split("#")[1]) - 1 for request in backend.requests] == numbers
    eventually(lambda: folder.notes() == 0)


def test_a_large_csv_goes_on_at_its_group_of_rows_when_they_run_side_by_side(sftp, weir, backend):
    def first_id(request):
        return int(request.json[0]["id"])

    def answer(request):
        is_first_try = [first_id(it) for it in backend.requests].count(14) == 1
        return Reply(500, delay=0.2) if first_id(request) == 14 and is_first_try else 200

    backend.answer(answer)
    step = {"split": {"csv": SPREADSHEET, "size": 7, "parallel": 3, "call": "rows"}}
    weir(sftp.documents(step, processes={"rows": [sftp.call(backend)]}))
    sftp.write("orders.csv", large_csv(60)[0])
    eventually(lambda: sftp.files("archive"))
    assert sorted(int(row["id"]) for it in backend.requests for row in it.json) == sorted(
        [*range(60), *range(14, 21)]
    )
    assert all(int(it.headers["Id"].split("#")[1]) == first_id(it) // 7 + 1 for it in backend.requests)


def test_a_csv_above_the_limit_is_checked_to_its_end_before_any_row_runs(sftp, weir, backend):
    content = large_csv(60)[0] + (b"\r\n1;" + b"x" * (MEBIBYTE // 2)) * 126 + b"\r\n1;2;3\r\n"
    sftp.write("orders.csv", content)
    weir(split(sftp, backend, SPREADSHEET, retries={"backoff": backoff("1h")}))
    eventually((sftp.path / "error/orders.csv").exists, 240)
    assert sftp.files("error")["orders.csv"] == content
    last_line = content.count(b"\n")
    assert f"line {last_line} has 3 fields" in sftp.reports()[0]["error"]
    assert not backend.requests
