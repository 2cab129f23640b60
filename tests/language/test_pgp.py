"""`encode` and `decode` as PGP, with GnuPG on the other side."""

import random

import pytest

from support import eventually, secret
from support.gnupg import GnuPG
from web.helpers import Door, errors

CONTENT = random.Random(1).randbytes(300_000)
PHRASE = "pass phrase ü"
OURS, THEIRS = {"secretName": "ours"}, {"secretName": "theirs"}
SEAL = {"encode": {"as": "pgp", "encrypt": THEIRS, "sign": OURS}}
OPEN = {"decode": {"as": "pgp", "decrypt": OURS, "verify": THEIRS}}
TO_US = ("-e", "-r", "us@")


@pytest.fixture(scope="module")
def gpg():
    with GnuPG() as ring:
        ring.ours = ring.make("us", passphrase=PHRASE)
        bank = ring.make("bank", "default")
        ring.run("--quick-add-key", bank, "rsa2048", "sign")
        ring.make("stranger")
        ring.make("expired", "future-default", "--faked-system-time=20200101T000000")
        revocation = (ring.home / "openpgp-revocs.d" / f"{ring.make('revoked')}.rev").read_bytes()
        ring.run("--import", given=revocation.replace(b":-----BEGIN", b"-----BEGIN"))
        yield ring


@pytest.fixture
def start(weir, gpg):
    def run(step, theirs=("bank",), ours=None):
        door = Door(respond={})
        keys = [ours or gpg.private("ours", "us", PHRASE), gpg.public("theirs", *theirs)]
        door.process = weir(keys, door.flow(step))
        return door

    return run


@pytest.mark.parametrize("armor", [False, True])
@pytest.mark.parametrize("uses", [("encrypt", "sign"), ("encrypt",), ("sign",)])
def test_gnupg_reads_what_weir_writes(start, gpg, armor, uses):
    door = start({"encode": {"as": "pgp", "armor": armor} | {use: SEAL["encode"][use] for use in uses}})
    for content in (CONTENT, b""):
        sealed = door.call(content).body
        opened, status = gpg.run("-d", given=sealed)
        assert opened == content and sealed.startswith(b"-----BEGIN PGP MESSAGE") == armor
        assert (f"VALIDSIG {gpg.ours}" in status, "DECRYPTION_OKAY" in status) == (
            "sign" in uses,
            "encrypt" in uses,
        )


def test_each_key_in_the_secret_is_a_recipient(start, gpg):
    _, status = gpg.run("-d", given=start(SEAL, ("bank", "stranger")).call("a").body)
    assert status.count("ENC_TO") == 2


def test_weir_reads_what_gnupg_writes(start, gpg):
    door = start(OPEN, ("stranger", "bank"))
    for options in [
        (),
        ("-a",),
        ("-z0",),
        ("--compress-algo=zip",),
        ("-r", "stranger@"),
        ("--throw-keyids",),
    ]:
        sealed, _ = gpg.run("-s", "-u", "bank@", *TO_US, *options, given=CONTENT)
        assert door.call(sealed).body == CONTENT, options
    armored, _ = gpg.run("-sa", "-u", "stranger@", *TO_US, given=b"a")
    assert door.call(b"\xef\xbb\xbf\r\n" + armored.replace(b"\n", b"\r\n")).body == b"a"


def test_a_missing_or_wrong_signature_never_passes(start, gpg):
    door = start({"decode": OPEN["decode"] | {"maxBytes": 400_000}})

    def made(*options, given=CONTENT):
        return gpg.run(*options, given=given)[0]

    good = made("-s", "-u", "bank@", *TO_US)
    signed = made("-s", "-z0", "-u", "bank@", given=b"pay 100")
    forged = made(*TO_US, "--no-literal", "-z0", given=signed.replace(b"pay 100", b"pay 900"))
    assert door.call(made(*TO_US, "--no-literal", "-z0", given=signed)).body == b"pay 100"
    for sealed, cause in [
        (made(*TO_US), "is not signed"),
        (made("-s", "-u", "stranger@", *TO_US), "no valid PGP signature"),
        (forged, "no valid PGP signature"),
        (made("-s", "-u", "bank@", "--digest-algo=SHA1", *TO_US), "too weak"),
        (made("-s", "-u", "bank@"), "is not encrypted"),
        (made("--clearsign", "-u", "bank@", given=b"a"), "is not encrypted"),
        (made("-se", "-u", "bank@", "-r", "stranger@"), "for no key in Secret ours"),
        (made("-s", "-u", "bank@", *TO_US, given=bytes(5 << 20)), "unpacks to more than 400000 bytes"),
        (made("-s", "-u", "bank@", "--rfc2440", *TO_US), "no integrity check"),
        (good[:-40], "damaged"),
        (good[:9000] + bytes([good[9000] ^ 1]) + good[9001:], "damaged"),
        (good + made("--store", given=b"more"), "damaged"),
        (made("-sa", "-u", "bank@", *TO_US) * 2, "more than one PGP message"),
        (b"plain text", "is not a PGP message"),
        (b"", "is not a PGP message"),
    ]:
        answer = door.call(sealed)
        assert answer.status == 400 and cause in answer.text, cause


def test_a_signature_alone(start, gpg):
    door = start({"decode": {"as": "pgp", "verify": THEIRS}})
    clear, _ = gpg.run("--clearsign", "-u", "bank@", given=b"pay 100\n- now\n")
    assert door.call(gpg.run("-s", "-u", "bank@", given=CONTENT)[0]).body == CONTENT
    for saved in (clear, clear.replace(b"\n", b"\r\n"), clear + b"\n\n"):
        assert door.call(saved).body == gpg.run("-d", given=saved)[0]
    for options in (("-s", "-z0"), ("--clearsign",)):
        assert door.call(gpg.run(*options, "-u", "bank@", given=clear * 2)[0]).body == clear * 2
    for wrong in (
        clear.replace(b"pay 100", b"pay 900"),
        gpg.run("--store", given=b"a")[0],
        gpg.run(*TO_US)[0],
    ):
        assert door.call(wrong).status == 400


def test_skip_verify_takes_an_unsigned_message(start, gpg):
    door = start({"decode": {"as": "pgp", "decrypt": OURS, "skipVerify": True}})
    assert door.call(gpg.run(*TO_US, given=b"a")[0]).body == b"a"


@pytest.mark.parametrize("owner", ["expired", "revoked"])
@pytest.mark.parametrize("step", [SEAL, OPEN])
def test_a_key_that_is_no_longer_good_is_an_outage(start, step, owner):
    door = start(step, (owner,))
    assert door.call("a").status == 503
    eventually(lambda: "Secret theirs has expired, is revoked" in errors(door.process))


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"passphrase": "other"}, "is missing or wrong"), ({"privateKey": "x"}, "not an OpenPGP private key")],
)
def test_a_private_key_that_cannot_be_used_is_an_outage(start, gpg, change, cause):
    door = start(SEAL, ours=secret("ours", **gpg.private("ours", "us", PHRASE)["stringData"] | change))
    assert door.call("a").status == 503
    eventually(lambda: cause in errors(door.process))


def test_a_retry_sends_other_bytes_with_the_same_idempotency_key(rig_on, rabbitmq, backend, gpg):
    rig = rig_on(rabbitmq)
    backend.answer(500, 200)
    steps = [SEAL, {"multicast": {"calls": ["send"]}}]
    keys = [gpg.private("ours", "us", PHRASE), gpg.public("theirs", "bank")]
    rig.weir(rig.documents(*steps, processes={"send": [rig.call]}), keys)
    rig.send("pay")
    first, second = backend.wait(2)
    assert first.body != second.body and gpg.run("-d", given=second.body)[0] == b"pay"
    assert first.headers["Idempotency-Key"] == second.headers["Idempotency-Key"]
