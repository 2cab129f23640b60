"""The examples with a signed webhook, a zip and PGP, unchanged but for addresses."""

import base64
import hmac
import json

import pytest

from examples.loading import example
from examples.test_files_and_topics import FINGERPRINT
from files.places import Folder
from language.test_packing import zipped
from support import eventually, message, secret
from support.gnupg import GnuPG
from support.sftp import make_key
from web.helpers import Door


@pytest.fixture
def login(openssh, tmp_path):
    openssh.authorize(make_key(tmp_path / "key"))
    return {"username": openssh.username, "privateKey": (tmp_path / "key").read_text()}


def test_webhook(weir, rabbitmq, name):
    door, body = Door(), b'{"id": 7}'
    rabbitmq.declare(name)
    flow = example("webhook.yaml", {"port: 8080": f"port: {door.port}", "shop-orders": name})
    weir(rabbitmq.documents(), secret("shopify", secret="shared"), flow)

    def post(key):
        signature = base64.b64encode(hmac.digest(key.encode(), body, "sha256")).decode()
        headers = {"X-Shopify-Topic": "orders/create", "X-Shopify-Webhook-Id": key}
        return door.call(body, headers | {"X-Shopify-Hmac-Sha256": signature}, "/webhooks/shopify").status

    assert [post("guessed"), post("shared")] == [401, 202]
    assert [(each.id, bytes(each.body)) for each in rabbitmq.drain(name)] == [("shared", body)]


def test_zipped_csv(weir, openssh, rabbitmq, login, name, tmp_path):
    folder = Folder(openssh, "sftp", tmp_path / "outbox")
    changes = {
        "sftp://sftp.example.com/outbox": folder.address()["url"] + "\n      minAge: 0s",
        FINGERPRINT: openssh.host_keys["ed25519"],
        "queue: sales": f"queue: {name}",
    }
    files = {
        "März/": "",
        "März/Köln.CSV": "\ufeffarticle;sold\r\n007;3\r\n008;1\r\n",
        "__MACOSX/März/._Köln.CSV": "\0\5",
        "März/readme.txt": "hello",
        "März/Ulm.csv": "article,sold\n009,2\n",
    }
    folder.write("sales-1.zip", zipped(files))
    folder.write("sales-2.zip", zipped(files)[:-30])
    rabbitmq.declare(name)
    weir(rabbitmq.documents(), secret("partner", **login), example("zipped-csv.yaml", changes))

    eventually(lambda: not folder.files())
    rows = [
        (each.properties["FileName"], json.loads(bytes(each.body))["article"])
        for each in rabbitmq.drain(name)
    ]
    assert rows == [("Köln.CSV", "007"), ("Köln.CSV", "008"), ("Ulm.csv", "009")]
    (report,) = folder.reports()
    assert report["name"] == "sales-2.zip" and "cut off" in report["error"]


def test_bank_files(weir, openssh, rabbitmq, login, name, tmp_path):
    inbox, outbox = (Folder(openssh, "sftp", tmp_path / each) for each in ("inbox", "outbox"))
    changes = {
        "sftp://sftp.bank.example.com/inbox": inbox.address()["url"],
        "sftp://sftp.bank.example.com/outbox": outbox.address()["url"] + "\n      minAge: 0s",
        FINGERPRINT: openssh.host_keys["ed25519"],
        "queue: payments": f"queue: {name}",
        "queue: statements": f"queue: {name}.out",
    }
    for queue in (name, f"{name}.out"):
        rabbitmq.declare(queue)
    with GnuPG() as gpg:
        ours, _ = gpg.make("us"), gpg.make("bank")
        outbox.write("good.pgp", gpg.run("-se", "-u", "bank@", "-r", "us@", given=b"<Statement/>")[0])
        outbox.write("unsigned.pgp", gpg.run("-e", "-r", "us@", given=b"<Forged/>")[0])
        keys = [gpg.public("bank-pgp", "bank"), gpg.private("our-pgp", "us"), secret("bank-sftp", **login)]
        weir(rabbitmq.documents(createQueues=True), keys, example("bank-files.yaml", changes))
        rabbitmq.send(name, message(b"<Payment/>", id="run-7"))

        payment, status = gpg.run("-d", given=eventually(lambda: inbox.files().get("pain-run-7.xml.pgp")))
    assert payment == b"<Payment/>" and f"VALIDSIG {ours}" in status and "DECRYPTION_OKAY" in status
    eventually(lambda: not outbox.files())
    assert [bytes(each.body) for each in rabbitmq.drain(f"{name}.out")] == [b"<Statement/>"]
    (report,) = outbox.reports()
    assert report["name"] == "unsigned.pgp" and "is not signed" in report["error"]
