"""`weir console` in Chromium. Set WEIR_SCREENSHOTS to a folder to keep pictures of its pages."""

import contextlib
import http.client
import os
from urllib.parse import urlsplit

from playwright.sync_api import expect

from monitor.helpers import Commands, browsing, dead_letter, documents, order
from support import eventually, flow

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


def picture(page, name):
    if folder := os.environ.get("WEIR_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


@contextlib.contextmanager
def console(cli, **options):
    with cli.started("console") as process, browsing(process, **options) as page:
        yield page


def test_it_wants_its_token_and_its_own_name(tmp_path, rabbitmq, name):
    with Commands.on(tmp_path, documents(rabbitmq, name)).started("console") as process:
        address = urlsplit(process.stdout.readline().strip())
        token = address.fragment.removeprefix("token=")

        def ask(**headers):
            with contextlib.closing(http.client.HTTPConnection(address.netloc, timeout=60)) as connection:
                connection.request("POST", "/api/overview", headers=headers)
                return connection.getresponse()

        assert address.hostname == "127.0.0.1"
        assert [ask(Authorization=f"Bearer {wrong}").status for wrong in ("", token[:-1], "0" * 32)] == [
            401
        ] * 3
        assert ask().status == 401
        assert ask(Authorization=f"Bearer {token}", Host=f"elsewhere.example:{address.port}").status == 403
        allowed = ask(Authorization=f"Bearer {token}")
        assert allowed.status == 200
        assert "default-src 'none'" in allowed.headers["Content-Security-Policy"]
        process.terminate()
        assert process.wait(60) == 0


def test_the_drawing_shows_how_processes_run_and_the_flows_that_are_called(tmp_path):
    steps = [
        {"split": {"over": "json", "call": "p", "parallel": 4, "gather": {"as": "json"}}, "catch": "p"},
        {"decode": {"as": "base64"}},
        {"split": {"zip": {}, "call": "p"}},
        {"loop": {"while": "false", "call": "p", "max": 7}},
        {"aggregate": {"call": "p"}},
        {"direct": {"address": "report"}},
    ]
    flows = [
        flow("orders", {"timer": {"interval": "1h"}}, steps, processes={"p": []}, transaction="Store"),
        flow("errors", {"direct": {"address": "report"}}, [{"name": "tell", "log": {"message": "a"}}]),
    ]
    with console(Commands.on(tmp_path, flows)) as page:
        expect(page.get_by_text("runs within orders")).to_be_visible()
        page.get_by_role("link", name="orders").click()
        drawn = [
            "4 at a timegathers the resultscatch: p",
            "base64",
            "each file of a zip",
            "up to 7 rounds",
            "once for each batch",
            "report",
            "errors/tell",
        ]
        expect(page.locator(".step:not(.source)")).to_contain_text(drawn)
        expect(page.locator(".step.source")).to_contain_text("transaction: Store")


def test_a_failure_is_found_read_as_text_and_mended(weir, rabbitmq, backend, name):
    backend.answer(500)
    retries = {"maxRetries": 3, "backoff": {"initial": "1h"}}
    cli = Commands(weir(documents(rabbitmq, name, backend.url, retries)))
    rabbitmq.send(f"DLQ.{name}", dead_letter(MARKUP, name, MARKUP, **{MARKUP: MARKUP}))
    rabbitmq.send(name, order("late"))
    with console(cli) as page:
        dialog = page.get_by_role("dialog").last
        page.get_by_role("link", name="orders").click()
        expect(page.locator(".step.bad")).to_contain_text("erp")

        page.get_by_role("button", name="Messages").click()
        page.get_by_role("button", name=MARKUP).click()
        expect(dialog.locator("pre")).to_have_text(MARKUP)
        expect(dialog.get_by_text(MARKUP, exact=True)).to_have_count(6)
        assert page.locator("main img, dialog img, dialog b").count() == 0
        picture(page, "dead-letter")
        dialog.get_by_role("button", name="Delete").click()
        picture(page, "confirm")
        dialog.get_by_role("button", name="Delete").click()
        expect(dialog).to_contain_text("Deleted 1 message.")
        dialog.get_by_role("button", name="Done").click()
        expect(page.get_by_text("No dead letters.")).to_be_visible()

        backend.answer(200)
        page.get_by_role("link", name="Waiting").click()
        page.get_by_role("button", name="Retry now", exact=True).click()
        dialog.get_by_role("button", name="Retry now").click()
        expect(dialog).to_contain_text("Retried 1 message.")
        dialog.get_by_role("button", name="Done").click()
        eventually(lambda: cli.ids("messages", "--status", "Completed") == ["late"])

        page.get_by_role("link", name="Messages", exact=True).click()
        expect(page.get_by_role("button", name=MARKUP)).to_be_visible()
        picture(page, "messages")
        page.get_by_label("Message ID").fill("late")
        page.keyboard.press("Enter")
        expect(page.locator("tbody tr")).to_have_count(1)
        page.get_by_role("button", name="late").click()
        expect(dialog.locator(".history b")).to_have_text(["Received", "Attempt 1 failed", "Completed"])
        picture(page, "history")


def test_200_flows_by_keyboard_in_light_and_dark(weir, rabbitmq, name):
    steps = [{"setHeaders": {"seen": "yes"}}]
    resting = [flow(f"flow-{n:03}", {"store": {"name": f"s{n}"}}, steps, suspend=True) for n in range(199)]
    broken = flow("zulu", {"amqp": {"broker": "main", "queue": name}}, steps)
    running = weir(rabbitmq.documents(connections={"limit": 4}), resting, broken, ready=False)
    running.wait_poll("Failed", "zulu")
    with console(Commands(running), color_scheme="dark") as page:
        rows, background = page.locator("tbody tr"), page.locator("body")
        expect(rows).to_have_count(200)
        expect(rows.first).to_contain_text("does not exist")
        expect(background).to_have_css("background-color", "rgb(14, 19, 24)")
        picture(page, "flows-dark")
        page.get_by_role("button", name="Switch between light and dark").press("Enter")
        expect(background).to_have_css("background-color", "rgb(244, 246, 248)")

        page.keyboard.press("/")
        page.keyboard.type("flow-12")
        expect(rows).to_have_count(10)
        for key in ("Escape", "j", "j", "j", "k", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_role("heading", level=1)).to_have_text("flow-121")
        picture(page, "suspended")
        page.keyboard.press("c")
        expect(page.locator(".pill")).to_have_text("1 of 4")
        picture(page, "connections")
