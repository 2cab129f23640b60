"""The console's queue monitor: finding messages, and changing exactly those that it showed."""

import itertools
import json
import string

from playwright.sync_api import expect

from monitor.helpers import Commands, dead_letter, documents, order
from monitor.test_console import console, picture
from support import eventually, flow, free_port, policy

LIST = ("dead-letters", "list", "orders")


def open_flow(page):
    page.get_by_role("link", name="orders").click()
    return page.get_by_role("dialog").last


def click(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def test_the_second_of_two_dead_letters_with_one_id_is_shown_and_deleted(weir, rabbitmq, name):
    cli = Commands(weir(documents(rabbitmq, name)))
    second = dead_letter("same", name, body="Müller".encode("latin-1"))
    second.content_type = "text/plain; charset=ISO-8859-1"
    rabbitmq.send(f"DLQ.{name}", dead_letter("same", name, body=b"first"), second)
    with console(cli) as page:
        dialog = open_flow(page)
        click(page, "Messages")
        page.get_by_role("button", name="same").nth(1).click()
        expect(dialog.locator("pre")).to_have_text("Müller")
        click(dialog, "Delete")
        click(dialog, "Delete")
        expect(dialog).to_contain_text("Deleted 1 message.")
        click(dialog, "Done")
        expect(page.get_by_role("button", name="same")).to_have_count(1)
    assert [it["body"] for it in cli.json("dead-letters", "show", "orders", "same")] == ["first"]


def test_deleting_a_group_spares_what_has_failed_since_it_was_shown(weir, rabbitmq, backend, name):
    backend.answer(422)
    cli = Commands(weir(documents(rabbitmq, name, backend.url)))
    rabbitmq.send(name, order("a"), order("b"))
    eventually(lambda: len(cli.ids(*LIST)) == 2)
    with console(cli) as page:
        dialog = open_flow(page)
        click(page, "Delete")
        backend.answer(lambda request: 200 if request.text == "b" else 422)
        cli("dead-letters", "replay", "orders", "--all", "--yes")
        rabbitmq.send(name, order("c"))
        eventually(lambda: sorted(cli.ids(*LIST)) == ["a", "c"])
        click(dialog, "Delete")
        expect(dialog).to_contain_text("Deleted 0 messages.")
        expect(dialog).to_contain_text("No longer there: 2.")
    assert sorted(cli.ids(*LIST)) == ["a", "c"]


def test_a_slow_replay_says_how_far_it_got_and_ends_with_its_page(weir, rabbitmq, backend, name):
    cli = Commands(weir(documents(rabbitmq, name, backend.url)))
    rabbitmq.send(f"DLQ.{name}", *(dead_letter(f"m{n}", name) for n in range(40)))
    with console(cli) as page:
        dialog = open_flow(page)

        def replay_two_slowly():
            before = len(backend.requests)
            click(page, "Replay")
            # The job is silent for longer than the console's heartbeat.
            dialog.get_by_label("Messages a second").fill("0.3")
            click(dialog, "Replay")
            backend.wait(before + 2)

        replay_two_slowly()
        click(dialog, "Stop")
        expect(dialog).to_contain_text("Stopped.")
        replayed = 40 - len(cli.ids(*LIST))
        expect(dialog.get_by_role("status").first).to_have_text(f"Replayed {replayed} messages.")
        picture(page, "stopped")
        click(dialog, "Done")

        replay_two_slowly()
        page.close()
        # A list has to wait for the replay to end.
        left = len(cli.ids(*LIST))
    assert left > 20
    eventually(lambda: len(backend.requests) == 40 - left)


def test_a_page_that_says_there_are_none_follows_the_count(weir, rabbitmq, name):
    cli = Commands(weir(documents(rabbitmq, name)))
    with console(cli) as page:
        open_flow(page)
        expect(page.get_by_text("No dead letters.")).to_be_visible()
        rabbitmq.send(f"DLQ.{name}", dead_letter("a", name), dead_letter("b", name))
        expect(page.get_by_role("row", name="HTTP 400")).to_be_visible()


def test_the_messages_of_a_group_come_into_view_under_a_long_table(weir, rabbitmq, name):
    cli = Commands(weir(documents(rabbitmq, name)))
    others = [dead_letter(it, name, f"no plant {it}") for it in string.ascii_lowercase[:24]]
    rabbitmq.send(f"DLQ.{name}", *(dead_letter(f"m{n}", name) for n in range(30)), *others)
    with console(cli) as page:
        open_flow(page)
        click(page.get_by_role("row", name="HTTP 400"), "Messages")
        expect(page.get_by_role("button", name="m5", exact=True)).to_be_in_viewport()


def test_every_group_and_message_is_reached_by_page_or_by_search(weir, rabbitmq, name):
    cli = Commands(weir(documents(rabbitmq, name, messageLog={"keys": {"order": "json.order"}})))
    words = ["".join(it) for it in itertools.product(string.ascii_lowercase, repeat=2)][:210]
    answer = {"weir_answer": "Customer 10005 is blocked"}
    alike = [
        dead_letter(f"m{n}", name, f"order {n} is late", json.dumps({"order": n}).encode(), **answer)
        for n in range(130)
    ]
    rabbitmq.send(f"DLQ.{name}", *alike, *(dead_letter(word, name, f"no plant {word}") for word in words))
    with console(cli) as page:
        open_flow(page)
        listed = page.locator(".listing button.link")
        click(page.get_by_role("row", name="order N is late"), "Messages")
        expect(listed).to_have_count(100)
        click(page.get_by_role("group", name="Pages of messages"), "Next")
        expect(listed).to_have_text([f"m{n}" for n in range(100, 130)])
        picture(page, "pages")

        for _ in range(8):
            click(page.get_by_role("group", name="Pages of errors"), "Next")
        click(page.get_by_role("row", name=f"no plant {words[-1]}"), "Messages")
        expect(listed).to_have_text([words[-1]])

        for text, found in (("m7", ["m7"]), ("order=129", ["m129"]), ("12", ["m12"])):
            page.get_by_label("Exact ID or business key").fill(text)
            page.keyboard.press("Enter")
            expect(listed).to_have_text(found)
        picture(page, "search")
        page.get_by_label("Exact ID or business key").fill("m")
        page.keyboard.press("Enter")
        expect(page.get_by_text("No dead letter has exactly this ID")).to_be_visible()


def test_a_blocked_flow_opens_on_what_blocks_it(weir, rabbitmq, backend, name):
    backend.answer(lambda request: 400 if request.text == "a" else 200)
    cli = Commands(weir(documents(rabbitmq, name, backend.url, ordering="Group")))
    rabbitmq.send(name, *(order(it, group_id="g") for it in "abc"))
    eventually(lambda: len(cli.ids("retries", "list", "orders")) == 3)
    with console(cli) as page:
        dialog = open_flow(page)
        expect(page.locator(".listing tbody tr")).to_contain_text("Blocked")
        behind = page.get_by_role("row", name="in line behind")
        expect(behind.get_by_role("button")).to_have_text(["Messages", "Skip", "Delete"])
        picture(page, "blocked")
        click(behind, "Skip")
        click(dialog, "Skip")
        expect(dialog).to_contain_text("Skipped 2 messages.")
        click(dialog, "Done")
        click(page.get_by_role("row", name="HTTP 400"), "Delete")
        click(dialog, "Delete")
        expect(dialog).to_contain_text("Deleted 1 message.")
        page.reload()
        expect(page.get_by_role("link", name="Dead letters")).to_have_attribute("aria-current", "page")
    assert sorted(cli.ids(*LIST)) == ["b", "c"]


def test_a_risky_look_is_offered_as_a_button(tmp_path, artemis, name):
    for queue in (name, f"DLQ.{name}"):
        artemis.declare(queue)
    artemis.send(f"DLQ.{name}", dead_letter("m", name))
    given = documents(artemis, name)
    given[0] = artemis.documents(type="Generic")
    with console(Commands.on(tmp_path, given)) as page:
        open_flow(page)
        expect(page.get_by_text("each look counts as a delivery")).to_be_visible()
        expect(page.locator("main")).not_to_contain_text("--force")
        picture(page, "risk")
        click(page, "Look regardless")
        expect(page.get_by_role("row", name="HTTP 400")).to_be_visible()


def test_a_store_has_the_same_buttons_and_a_listener_has_none(weir, backend):
    backend.answer(500)
    source = {"http": {"port": free_port(), "auth": {"none": {}}}}
    call = [{"name": "erp", "http": {"url": backend.url}}]
    running = weir(
        policy("slow", maxRetries=3, backoff={"initial": "1h"}),
        flow("door", source, [{"store": {"write": "inbox"}}]),
        flow("orders", {"store": {"name": "inbox"}}, call, retryPolicy="slow"),
    )
    cli = Commands(running)
    cli("send", "door", "--body", "-", input="one", stdin=None)
    eventually(lambda: cli.ids("retries", "list", "orders"))
    with console(cli) as page:
        dialog = open_flow(page)
        page.get_by_role("link", name="Waiting").click()
        click(page, "Skip")
        click(dialog, "Skip")
        expect(dialog).to_contain_text("Skipped 1 message.")
        click(dialog, "Done")
        page.get_by_role("link", name="Flows").click()
        page.get_by_role("link", name="door").click()
        expect(page.get_by_text("hands each failure back to its caller")).to_be_visible()
        expect(page.get_by_role("link", name="Dead letters")).to_have_count(0)
    assert len(cli.ids(*LIST)) == 1
