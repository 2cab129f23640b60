"""The examples with a folder, a mailbox, a topic or a timer, unchanged but for addresses and delays."""

import json
import re
from email.message import EmailMessage

from connect.pki import authority
from examples.loading import example
from files.places import Folder
from support import Reply, eventually, secret
from support.sftp import make_key

FINGERPRINT = "SHA256:2RZy9pWVe6l6n6FcK1fKDebgNacJ1bQ3w1YoZVLcO0k"


def login(name, server):
    return secret(name, username=server.username, password=server.password)


def test_csv_to_queue(weir, openssh, rabbitmq, name, tmp_path):
    folder = Folder(openssh, "sftp", tmp_path / "outbox")
    changes = {
        "sftp://sftp.example.com/outbox": folder.address()["url"] + "\n      minAge: 0s",
        FINGERPRINT: openssh.host_keys["ed25519"],
        "queue: prices": f"queue: {name}",
    }
    saved = 'Article;Größe in cm;Price\r\n007;"12\r\n(lang)";1,50\r\n;;\r\n0815;3;19,90\r\n'
    folder.write("prices-März 2027.csv", saved.encode("windows-1252"))
    folder.write("prices-titled.csv", f"Prices;March;2027\r\n{saved}".encode("windows-1252"))
    openssh.authorize(make_key(tmp_path / "key"))
    partner = secret("partner", username=openssh.username, privateKey=(tmp_path / "key").read_text())
    rabbitmq.declare(name)
    weir(rabbitmq.documents(), partner, example("csv-to-queue.yaml", changes))

    eventually(lambda: not folder.files())
    assert [json.loads(bytes(each.body)) for each in rabbitmq.drain(name)] == [
        {"article": "007", "Größe in cm": "12\r\n(lang)", "price": "1,50"},
        {"article": "0815", "Größe in cm": "3", "price": "19,90"},
    ]
    (report,) = folder.reports()
    assert report["name"] == "prices-titled.csv" and "set csv.skipLines" in report["error"]


def test_mailed_invoices(weir, mailbox, dovecot, vsftpd, backend, tmp_path):
    folder = Folder(vsftpd, "ftp", tmp_path / "invoices")
    changes = {
        "imaps://outlook.office365.com": mailbox.address()["url"],
        "https://login.microsoftonline.com": backend.url,
        "ftp://scanner.example.com/invoices": folder.address()["url"],
    }
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "ann@example.com", "Invoice"
    mail.add_attachment(b"\x89PNG", "image", "png", filename="logo.png")
    mail.add_attachment(b"%PDF-\xff", "application", "pdf", filename="Rechnung März.PDF")
    mailbox.deliver(mail)
    backend.answer(Reply(200, json.dumps({"access_token": dovecot.password})))
    logins = [secret("mailbox", username=mailbox.username), secret("entra", clientId="a", clientSecret="b")]
    roots = {"SSL_CERT_FILE": str(authority().file)}
    weir(logins, login("scanner", vsftpd), example("mailed-invoices.yaml", changes), env=roots)

    eventually(lambda: mailbox.texts("archive") == ["Invoice"])
    assert list(folder.files().values()) == [b"%PDF-\xff"]


def test_nightly_export(weir, openssh, postgres, backend, tmp_path):
    folder = Folder(openssh, "sftp", tmp_path / "inbox")
    changes = {
        "30 5 * * MON-FRI": "* * * * * *",
        "https://erp.example.com": backend.url,
        "sftp://sftp.example.com/inbox": folder.address()["url"],
        FINGERPRINT: openssh.host_keys["ed25519"],
    }
    backend.answer(Reply(200, json.dumps([{"article": "007", "count": 3}])))
    store = secret("postgres", uri=postgres.new_database())
    weir(store, login("partner", openssh), example("nightly-export.yaml", changes))

    file = eventually(lambda: next(folder.path.glob("stock-*"), None))
    assert re.fullmatch(r"stock-\d{4}-\d\d-\d\d\.csv", file.name)
    assert file.read_bytes() == b"article;count\r\n007;3\r\n"


def test_kafka(weir, kafka, name):
    changes = {
        "kafka.example.com:9093": f"{kafka.host}:{kafka.sasl_port}",
        "topic: parcels": f"topic: {name}",
        '"parcels.': f'"{name}.',
    }
    for topic in (name, f"{name}.north"):
        kafka.declare(topic)
    kafka.send(name, [{"key": b"7", "value": b'{"region": "north"}'}])
    roots = {"SSL_CERT_FILE": str(kafka.folder / "tls.crt")}
    weir(login("kafka", kafka), example("kafka.yaml", changes), env=roots)

    (record,) = eventually(lambda: kafka.records(f"{name}.north"))
    assert (record.key, record.value) == (b"7", b'{"region": "north"}')
