"""A key that lacks its value fails, however the expression dresses it up."""

import pytest

from language.helpers import gives, refused

MESSAGE = {"json": {"id": None, "no": "7", "blank": "  "}}


def keyed(expression, expect):
    gives([{"idempotent": {"key": f"${{ {expression} }}"}}], MESSAGE, expect, store={"secretName": "s"})


@pytest.mark.parametrize(
    "expression",
    [
        "'order-' ~ json.id",
        "json.id | upper",
        "json.id | default('x') | tojson",
        "[json.no, json.id] | join('-')",
        "(json.no ~ json.id) if json.no else 'x'",
    ],
)
def test_a_null_inside_an_expression_is_no_key(expression):
    keyed(expression, refused("a value is null"))


def test_spaces_are_no_key():
    keyed("json.blank", refused("is empty"))


@pytest.mark.parametrize(
    "expression",
    [
        "json.no ~ (json.id | default('', true))",
        "(json.id or json.no) | upper",
        "json.no if json.id is none else json.id",
        "[json.no, json.id] | select | join('-')",
        "json | tojson",
    ],
)
def test_a_null_that_the_flow_allows_for_does_no_harm(expression):
    keyed(expression, {"outcome": "done"})


@pytest.mark.parametrize(
    "step",
    [
        {"amqp": {"broker": "main", "queue": "credit.${ json.id }"}},
        {"kafka": {"cluster": {"url": "kafka://kafka.example.com"}, "topic": "credit.${ json.id }"}},
    ],
)
def test_a_null_sends_a_message_to_no_other_queue_or_topic(step):
    gives([step], MESSAGE, refused("null"))


@pytest.mark.parametrize(
    ("key", "expect"),
    [
        ("order-${ json.blank }{% if json.id %}-${ json.id }{% endif %}", refused("is empty")),
        ("{% if json.no %}order-${ json.blank }{% endif %}", refused("is empty")),
        ("{% if json.no %}numbered{% else %}order-${ json.blank }{% endif %}", {"outcome": "done"}),
    ],
)
def test_a_block_hides_no_empty_key(key, expect):
    gives([{"idempotent": {"key": key}}], MESSAGE, expect, store={"secretName": "s"})
