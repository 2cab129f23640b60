"""The console shows why a message failed, corrects it, and sends a new one."""

import gzip

from playwright.sync_api import expect
from proton import int32

from monitor.helpers import Commands, dead_letter, documents, order
from monitor.test_console import MARKUP, console, picture
from support import Reply, eventually, message
from web.helpers import Door


def click(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def open_message(page, identifier):
    click(page, "Messages")
    click(page, identifier)
    return page.get_by_role("dialog").last


def test_the_answer_is_read_and_the_message_corrected_in_its_charset(weir, rabbitmq, backend, name):
    backend.answer(Reply(422, f"Customer 10005 is blocked {MARKUP}"), 200)
    given = documents(rabbitmq, name, backend.url)
    given[-1]["spec"]["steps"].append({"amqp": {"broker": "main", "queue": f"{name}.out"}})
    cli = Commands(weir(given))
    body, headers = "Müller\r\n10005\r\n".encode("latin-1"), {"count": int32(1), "old": "x", "note": "a\nb"}
    rabbitmq.send(
        name, message(body, id="a", content_type="text/plain; charset=iso-8859-1", properties=headers)
    )
    eventually(lambda: cli.ids("dead-letters", "list", "orders"))
    with console(cli) as page:
        page.get_by_role("link", name="orders").click()
        dialog = open_message(page, "a")
        expect(dialog.locator(".answer")).to_have_text(f"Customer 10005 is blocked {MARKUP}")
        picture(page, "answer")
        with page.expect_download() as download:
            click(dialog, "Download")
        assert download.value.path().read_bytes() == body

        click(dialog, "Correct")
        click(dialog, "Replay")
        expect(dialog).to_contain_text("Nothing is changed yet.")
        dialog.get_by_role("textbox", name="Body").fill("Möller\n10006\n")
        dialog.get_by_label("count", exact=True).fill("two")
        click(dialog, "Remove old")
        click(dialog, "Add a header")
        page.keyboard.type("tenant")
        dialog.get_by_label("Value").fill("7")
        click(dialog, "Replay")
        expect(dialog).to_contain_text("header count must be a whole number")
        picture(page, "correct")
        dialog.get_by_label("count", exact=True).fill("2")
        click(dialog, "Replay")
        expect(dialog).to_contain_text("Corrected and replayed it.")
        click(dialog, "Done")
        expect(page.get_by_text("No dead letters.")).to_be_visible()
    [sent] = rabbitmq.receive(f"{name}.out")
    assert sent.properties.pop("WeirCorrection")
    assert sent.body == "Möller\r\n10006\r\n".encode("latin-1")
    assert (sent.properties, type(sent.properties["count"])) == (
        {"count": 2, "note": "a\nb", "tenant": "7"},
        int32,
    )
    assert len({request.headers["Idempotency-Key"] for request in backend.requests}) == 2


def test_a_large_binary_body_is_downloaded_and_replaced_by_a_file(weir, rabbitmq, backend, name, tmp_path):
    cli, body = Commands(weir(documents(rabbitmq, name, backend.url))), bytes(range(256)) * 12_000
    rabbitmq.send(f"DLQ.{name}", dead_letter("a", name, body=body))
    (tmp_path / "new").write_bytes(replaced := gzip.compress(body, 0))
    with console(cli) as page:
        page.get_by_role("link", name="orders").click()
        dialog = open_message(page, "a")
        expect(dialog).to_contain_text("These are the first 500,000")
        with page.expect_download() as download:
            click(dialog, "Download")
        assert download.value.path().read_bytes() == body
        click(dialog, "Correct")
        expect(dialog.locator("textarea")).to_have_count(0)
        dialog.get_by_label("exact bytes").set_input_files(tmp_path / "new")
        click(dialog, "Replay")
        assert backend.wait()[0].body == replaced


def test_a_blocked_message_is_corrected_in_its_place(weir, rabbitmq, backend, name):
    backend.answer(422, 200)
    cli = Commands(weir(documents(rabbitmq, name, backend.url, ordering="Queue")))
    rabbitmq.send(name, order("bad"), order("next"))
    eventually(lambda: cli.ids("retries", "list", "orders", "--error", "422"))
    with console(cli, viewport={"width": 480, "height": 800}, color_scheme="dark") as page:
        page.goto(page.url.split("#")[0] + "#/flow/orders/waiting")
        page.get_by_role("row").filter(has_text="HTTP 422").get_by_role("button", name="Messages").click()
        click(page, "bad")
        dialog = page.get_by_role("dialog").last
        click(dialog, "Correct")
        dialog.get_by_role("textbox", name="Body").fill("good")
        picture(page, "correct-narrow")
        click(dialog, "Retry now")
        expect(dialog).to_contain_text("Corrected and retried it.")
    assert [request.text for request in backend.wait(3)] == ["bad", "good", "next"]


def test_a_message_is_sent_and_stays_in_the_form_until_the_flow_takes_it(weir, backend):
    backend.answer(Reply(422, "Customer 10005 is blocked"), 200)
    with console(Commands(weir(Door().flow({"http": {"url": backend.url}}, name="orders")))) as page:
        page.get_by_role("link", name="orders").click()
        click(page, "Send a message")
        dialog = page.get_by_role("dialog").last
        page.keyboard.type("für 10005")
        click(dialog, "Send")
        expect(dialog.locator(".answer")).to_have_text("Customer 10005 is blocked")
        picture(page, "send")
        click(dialog, "Send")
        expect(dialog).to_contain_text("Sent it as")
    assert [request.text for request in backend.requests] == ["für 10005"] * 2
