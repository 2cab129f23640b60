"""The console's figures, its search of the message log, and its layout."""

import signal

import pytest
from playwright.sync_api import expect

from monitor.helpers import Commands, documents, order
from monitor.test_console import console, picture
from support import eventually, flow

LONG = "orders-from-the-web-shop-to-the-warehouse-in-rotterdam"
# What sticks out of the window, scrolls sideways, or is squeezed into a column of a few letters.
UNREADABLE = """() => [...document.querySelectorAll("body, header, .card, dialog, td")].filter((it) =>
    it.scrollWidth > it.clientWidth + 1 && it.clientWidth > 0
    || it.matches("td") && it.innerText.length > 20 && it.clientWidth < 90
).map((it) => it.outerHTML.slice(0, 100))"""


def tile(page, label):
    return page.locator(".tile").filter(has=page.get_by_text(label, exact=True)).locator("b")


def test_a_worker_that_hangs_dies_or_is_edited_shows(weir, rabbitmq, name):
    running = weir(documents(rabbitmq, name))
    with console(Commands(running)) as page:
        state, row = page.locator(".pill"), page.locator("tbody tr")
        expect(state).to_have_text("Ready")
        expect(tile(page, "Done")).to_have_text("0/s")

        running.signal(signal.SIGSTOP)
        expect(state).to_have_text("Worker silent")
        for label, value in {"Need attention": "1", "Done": "\N{EN DASH}", "Waiting": "\N{EN DASH}"}.items():
            expect(tile(page, label)).to_have_text(value)
        picture(page, "silent")

        running.kill()
        expect(state).to_have_text("No worker")
        expect(row).to_contain_text("no worker answers")
        expect(tile(page, "Need attention")).to_have_text("1")
        page.keyboard.press("c")
        expect(row.locator(".number")).to_have_text(["0", "1", "1"])

        running.start().wait_ready()
        expect(row.locator(".number")).to_have_text(["1", "1", "1"])
        page.keyboard.press("f")
        running.write(documents(rabbitmq, name, concurrency=2))
        expect(state).to_have_text("Edited")
        running.start()
        expect(state).to_have_text("Ready")


def test_figures_look_stale_once_the_console_has_ended(weir, rabbitmq, name):
    with console(Commands(weir(documents(rabbitmq, name)))) as page:
        page.get_by_role("link", name="orders").click()
        expect(tile(page, "Done")).to_have_text("0/s")
        # Requests hang from now on.
        page.route("**/api/*", lambda _: None)
        expect(page.get_by_text("These figures are from")).to_be_visible()
        expect(page.locator(".pill")).to_have_text("Unknown")
        expect(tile(page, "Done")).to_have_text("\N{EN DASH}")
        picture(page, "stale")
        page.unroute_all(behavior="ignoreErrors")


def test_the_chart_counts_as_the_tiles_do(weir, rabbitmq, backend, name):
    backend.answer(400)
    running = weir(documents(rabbitmq, name, backend.url, onError=[{"stop": {}}]))
    rabbitmq.send(name, *map(order, "abc"))

    def counters():
        (worker,) = Commands(running).json("status", "orders")["live"]["workers"]
        assert worker["counters"]["completed"] == 3
        return worker["counters"]

    recent = eventually(counters)["recent"]
    assert [sum(sample[it] for sample in recent) for it in ("completed", "failed")] == [3, 0]


def test_a_history_is_current_and_has_the_error_of_an_outage(weir, rabbitmq, backend, name):
    backend.stop()
    running = weir(
        documents(rabbitmq, name, backend.url, {"maxRetries": 10, "backoff": {"initial": "100ms"}})
    )
    rabbitmq.send(name, order("late"), *(order(f"m{n}") for n in range(9)))
    running.wait_poll("Paused")
    with console(Commands(running)) as page:
        page.get_by_role("link", name="Messages", exact=True).click()
        page.get_by_role("button", name="late").click()
        last = page.get_by_role("dialog").locator(".history li").last
        expect(last).to_contain_text("Waits for its target")
        expect(last).to_contain_text("erp: ")
        picture(page, "outage")
        backend.start()
        expect(last).to_contain_text("Completed", timeout=120_000)
        page.keyboard.press("Escape")
        expect(page.get_by_role("row").filter(has_text="late").locator(".pill")).to_have_text("Completed")


def test_a_search_has_pages_and_its_link_works_in_another_tab(weir, rabbitmq, backend, name):
    running = weir(documents(rabbitmq, name, backend.url))
    rabbitmq.send(name, *(order(f"m{n}") for n in range(230)))
    eventually(
        lambda: (
            Commands(running).json("status", "orders")["live"]["workers"][0]["counters"]["completed"] == 230
        )
    )
    with console(Commands(running)) as page:
        page.get_by_role("link", name="Messages", exact=True).click()
        expect(page.get_by_text("is complete only since")).to_be_visible()
        for rows in (200, 230):
            page.get_by_role("button", name="Next page").click()
            expect(page.locator("tbody tr")).to_have_count(rows)
        expect(page.get_by_role("button", name="Next page")).to_have_count(0)
        assert len(set(page.locator("tbody button").all_inner_texts())) == 230

        page.get_by_label("Message ID").fill("m7")
        page.keyboard.press("Enter")
        expect(page.locator("tbody button")).to_have_text(["m7"])
        with page.context.expect_page() as opened:
            page.evaluate("() => void open(location.href, '_blank', 'noopener')")
        expect(opened.value.locator("tbody button")).to_have_text(["m7"])

        opened.value.get_by_label("Business key").fill("47")
        opened.value.keyboard.press("Enter")
        expect(opened.value.get_by_text("A key must match exactly")).to_be_visible()


@pytest.mark.parametrize("width", [1280, 1110, 800, 360])
def test_tables_are_readable_with_long_names(weir, rabbitmq, backend, name, width):
    queue, steps = f"{name}.{'com.example.logistics.' * 4}in", [{"name": "erp", "http": {"url": backend.url}}]
    backend.answer(400)
    long = flow(LONG, {"amqp": {"broker": "main", "queue": queue}}, steps, retryPolicy="p")
    running = weir(documents(rabbitmq, name), long)
    rabbitmq.send(queue, order("ID:" + "0123456789abcdef" * 6), order("short"))
    eventually(lambda: rabbitmq.depth(f"DLQ.{queue}") == 2)
    pages = {"flows": ("", "HTTP 400"), "flow": (f"flow/{LONG}", "HTTP 400")}
    pages |= {"messages": ("messages", "short"), "connections": ("connections", LONG)}
    with console(Commands(running), viewport={"width": width, "height": 900}) as page:
        for title, (address, text) in pages.items():
            page.evaluate("(address) => { location.hash = `#/${address}` }", address)
            expect(page).to_have_title(f"{LONG if title == 'flow' else title} · Weir")
            expect(page.locator("tbody").first).to_contain_text(text)
            picture(page, f"{title}-{width}")
            assert page.evaluate(UNREADABLE) == []
