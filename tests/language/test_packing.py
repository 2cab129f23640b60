"""`encode`, `decode` and `split.zip`, against Python's own readers and writers."""

import base64
import email
import gzip
import io
import warnings
import zipfile

import pytest

from language.helpers import SEND, gives, mistakes, passes, refused
from language.test_parts import ERP
from web.helpers import Door

BINARY = bytes(range(256))
EACH = {"processes": {"file": [SEND]}}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive, warnings.catch_warnings(action="ignore"):
        for name, content in files.items() if isinstance(files, dict) else files:
            archive.writestr(name, content)
    return out.getvalue()


def given(content, **more):
    return {"base64": base64.b64encode(content).decode(), **more}


def decode(packing, **more):
    return {"decode": {"as": packing, **more}}


def split(**settings):
    return {"split": {"zip": settings, "call": "file"}}


def with_directory_field(archive, offset, value):
    at = archive.index(b"PK\1\2") + offset
    return archive[:at] + value + archive[at + len(value) :]


def test_what_is_encoded_opens_elsewhere_and_is_the_same_each_time(weir):
    attach = {"setAttachments": [{"name": 'docs/Grüße "1".txt', "content": "hello"}]}
    steps = {
        "gzip": [{"encode": {"as": "gzip"}}],
        "base64": [{"encode": {"as": "base64"}}],
        "zip": [attach, {"encode": {"as": "zip", "fileName": "a.bin"}}],
        "multipart": [attach, {"encode": {"as": "multipart"}}],
    }
    doors = {name: Door(respond={}) for name in steps}
    weir(*(door.flow(*steps[name], name=name) for name, door in doors.items()))
    made = {name: door.call(BINARY, {"Content-Type": "image/png"}) for name, door in doors.items()}
    again = {"Content-Type": "image/png", "Content-Encoding": "gzip"}
    for name in ("gzip", "base64", "zip"):
        assert doors[name].call(gzip.compress(BINARY), again).body == made[name].body
    assert gzip.decompress(made["gzip"].body) == base64.b64decode(made["base64"].body) == BINARY
    with zipfile.ZipFile(io.BytesIO(made["zip"].body)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert files == {"a.bin": BINARY, 'docs/Grüße "1".txt': b"hello"}
    head = f"Content-Type: {made['multipart'].headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + made["multipart"].body).get_payload()
    assert [(it.get_filename(), it.get_content_type(), it.get_payload(decode=True)) for it in parts] == [
        (None, "image/png", BINARY),
        ('docs/Grüße "1".txt', "text/plain", b"hello"),
    ]


@pytest.mark.parametrize(
    ("packing", "message"),
    [
        ("gzip", given(gzip.compress(b"a?>") + gzip.compress(b"??>b"))),
        ("gzip", given(gzip.compress(b"a?>??>b"), headers={"Content-Encoding": "gzip"})),
        ("base64", {"body": "\ufeffYT8+\r\nPz8+Yg==\r\n"}),
        ("base64", {"body": "YT8-Pz8-Yg"}),
        ("zip", given(zipped({"in/": "", "in/a.txt": "a?>??>b", "in/.DS_Store": "x"}))),
        ("zip", given(zipped({"~$a.xlsx": "lock", "a.xlsx": "a?>??>b"}))),
        ("zip", given(b"MZ self-extractor" + zipped({"a.txt": "a?>??>b"}) + bytes(80))),
    ],
)
def test_decode(packing, message):
    gives([decode(packing, maxBytes=7)], message, {"body": "a?>??>b", "attachments": []})
    gives([decode(packing, maxBytes=6)], message, refused("unpacks to more than 6 bytes"))


PLAIN = zipped({"a.csv": "abcdef"}, zipfile.ZIP_STORED)


@pytest.mark.parametrize(
    ("packing", "content", "cause"),
    [
        ("gzip", b"", "is not a gzip file"),
        ("gzip", gzip.compress(BINARY)[:-3], "damaged or cut off"),
        ("gzip", gzip.compress(bytes(65 << 20)), "unpacks to more than 67108864 bytes"),
        ("base64", b"a b!", "is not base64"),
        ("multipart", b"--a", "has no multipart Content-Type"),
        ("zip", b"", "is not a zip file"),
        ("zip", zipped({}), "with no file"),
        ("zip", zipped({"folder/": ""}), "with no file"),
        ("zip", PLAIN[:-9], "damaged, cut off"),
        ("zip", zipped({"old.zip": PLAIN, "b.csv": "b"}, zipfile.ZIP_STORED)[:-30], "cut off"),
        ("zip", PLAIN + PLAIN.replace(b"a.csv", b"b.csv"), "several zip files joined"),
        ("zip", PLAIN + PLAIN[:-30], "several zip files joined"),
        ("zip", PLAIN.replace(b"abcdef", b"abcdeX"), "entry 1 is damaged"),
        ("zip", with_directory_field(PLAIN, 8, b"\1"), "encrypted with a password"),
        ("zip", with_directory_field(zipped({"a": bytes(1 << 20)}), 24, b"\1\0\0\0"), "entry 1 is damaged"),
        ("zip", zipped({"a": "x"}, zipfile.ZIP_LZMA), "a method other than Deflate"),
        ("zip", zipped([("a", "1"), ("a", "2")]), "two files have the same name"),
        ("zip", zipped({"a": "1", "b": "2"}), "with 2 files; choose one with pattern"),
        ("zip", zipped({"a": bytes(33 << 20), "b": bytes(33 << 20)}), "unpacks to more than 67108864"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_what_cannot_be_decoded_fails_for_good(packing, content, cause):
    gives([decode(packing)], given(content), refused(cause))


def test_the_other_files_of_a_zip_become_attachments():
    message = given(zipped({"scan/1.pdf": BINARY, "Invoice.XML": "<a/>"}))
    attached = [given(BINARY, name="scan/1.pdf", contentType="application/pdf")]
    headers = {"FileName": "Invoice.XML", "Content-Type": "application/xml"}
    gives(
        [decode("zip", pattern="*.xml")],
        message,
        {"body": "<a/>", "headers": headers, "attachments": attached},
    )


@pytest.mark.parametrize(
    ("charset", "name", "settings"),
    [
        ("cp437", "Größe.csv", {}),
        ("utf-8", "Größe.csv", {}),
        ("shift_jis", "表.csv", {"nameCharset": "shift_jis"}),
    ],
)
def test_names_that_are_not_marked_as_utf8(charset, name, settings):
    raw = f"old\\{name}".encode(charset)
    archive = zipped({"X" * len(raw): "1"}).replace(b"X" * len(raw), raw)
    calls = [{"step": "send", "body": "1", "headers": {"FileName": name, "FilePath": f"old/{name}"}}]
    passes([split(**settings)], {"messages": [given(archive)], "calls": calls}, **EACH)


def test_a_retry_goes_on_at_the_file_that_failed():
    archive = zipped({"a.csv": "1", "b.txt": "2", "c.csv": "", "d.csv": "a\0b"})
    calls = [{"step": "erp", "body": body} for body in ("1", "", "", "a\0b")]
    message = given(archive, expect={"error": "(part 2)"})
    case = {"messages": [message], "mocks": {"erp": [{}, {"status": 500}, {}]}, "calls": calls}
    passes([split(pattern="*.csv")], case, processes={"file": [ERP]})


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (
            zipped({"a.csv": "1", "b.csv": "abc"}, zipfile.ZIP_STORED).replace(b"abc", b"abd"),
            "entry 2 is damaged",
        ),
        (zipped({"a.txt": "1"}), "no file that fits the pattern"),
        (zipped({f"{number}.csv": "" for number in range(10_001)}), "more than 10000 entries"),
    ],
    ids=["damaged", "no match", "too many"],
)
def test_no_file_of_a_flawed_zip_runs(archive, cause):
    passes(
        [split(pattern="*.csv")], {"messages": [given(archive, expect=refused(cause))], "calls": []}, **EACH
    )


@pytest.mark.parametrize("name", ["../a", "/etc/a", "a\\b", "C:a"])
def test_no_zip_is_made_with_a_name_that_leaves_its_folder(name):
    gives(
        [{"encode": {"as": "zip"}}],
        {"body": "a", "headers": {"FileName": name}},
        refused("out of the folder"),
    )


def test_the_parts_of_a_multipart_body():
    parts = [
        "Content-ID: <scan>\nContent-Transfer-Encoding: base64\n\n/w==",
        "Content-ID: <main>\nContent-Type: application/json\n\n{}",
        'Content-Disposition: attachment; filename="a.txt"\n\n1',
        'Content-Type: text/plain; name="a.txt"\n\n2',
        "\n3",
    ]
    body = "".join(f"--b\n{part}\n" for part in parts) + "--b--"
    message = {"body": body, "headers": {"Content-Type": 'Multipart/Related; boundary=b; start="<main>"'}}
    names = {"a.txt": "1", "3-a.txt": "2", "attachment-4": "3"}
    attached = [given(b"\xff", name="scan"), *({"name": name, "body": it} for name, it in names.items())]
    gives([decode("multipart")], message, {"json": {}, "attachments": attached})


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"encode": {"as": "pgp"}}, "needs encrypt, sign, or both"),
        ({"encode": {"as": "gzip", "sign": {"secretName": "a"}}}, "encode.sign: is only for pgp"),
        ({"encode": {"as": "gzip", "fileName": "a"}}, "only for zip and multipart"),
        (decode("pgp", decrypt={"secretName": "a"}), "needs either verify, or skipVerify"),
        (decode("zip", verify={"secretName": "a"}), "decode.verify: is only for pgp"),
        (decode("zip", nameCharset="runes"), "not a known charset"),
        ({"split": {"zip": {}, "size": 2, "call": "file"}}, "split.size: is not for files"),
    ],
)
def test_mistakes(step, cause):
    assert cause in mistakes([step], **EACH)
