"""`{% for %}`, `{% if %}` and `{% set %}` in text, and `$each` and `$if` in trees."""

import json

import pytest

from language.helpers import gives, mistakes, passes, refused

ORDER = {
    "id": 7,
    "items": [{"sku": "a<b", "qty": 2}, {"sku": 'c"d', "qty": 0}, {"sku": "e&f", "qty": 5}],
    "none": [],
    "tags": {"x": 1, "y": 2},
    "note": None,
}


def text(template):
    return [{"setBody": {"text": template}}]


def tree(value):
    return [{"setBody": {"json": value}}]


@pytest.mark.parametrize(
    ("template", "result"),
    [
        (
            "{% for i in json.items %}${ loop.index }/${ loop.length }:${ i.qty } {% endfor %}",
            "1/3:2 2/3:0 3/3:5 ",
        ),
        ("{% for i in json.items if i.qty %}${ i.qty }{% if not loop.last %},{% endif %}{% endfor %}", "2,5"),
        ("{% for i in (json.none if json.id else json.items) %}x{% else %}empty{% endfor %}", "empty"),
        ("{% for k, v in json.tags | items %}${ k }${ v }{% endfor %}", "x1y2"),
        (
            "{% for a in [1, 2] %}{% for b in [3, 4] %}${ a * b } {% endfor %}${ loop.index0 };{% endfor %}",
            "3 4 0;6 8 1;",
        ),
        ("{% if json.id > 9 %}a{% elif json.id > 5 %}b{% else %}c{% endif %}", "b"),
        ("{% set n = json.items | sum(attribute='qty') %}{% set n = n + 1 %}${ n }", "8"),
        ("{% if json.id %}{% set a = 'x' %}{% else %}{% set a = 'y' %}{% endif %}${ a }", "x"),
        (
            "{% for i in [2, 0, 5] %}{% if i %}{% set q = i %}{% endif %}${ q | default('-') }{% endfor %}",
            "2-5",
        ),
        (
            "{% for i in [1] %}{% endfor %}{% if not json.id %}{% set a = 1 %}{% endif %}${ a is defined }",
            "false",
        ),
        ("a\n  {% for i in [1, 2] %}\n  ${ i }\n  {% endfor %}\nb", "a\n  1\n  2\nb"),
        ("a\r\n{% for i in [1, 2] %}{% if i %}\r\n${ i }\r\n{% endif %}{% endfor %}\r\n", "a\r\n1\r\n2\r\n"),
        ("a{% if json.id %};b{% endif %}\nc", "a;b\nc"),
        ("a \n {%- if json.id -%} \n b {%- endif %} c", "ab c"),
        ("{% set a = {'b': '%}'}%}${ a.b }{%if json.id % 2%}!{%endif%}", "%}!"),
        ("{%22a%22:1} {%d} 100{% ${ '{%' } if", "{%22a%22:1} {%d} 100{% {% if"),
    ],
)
def test_blocks(template, result):
    gives(text(template), {"json": ORDER}, {"body": result})


def test_a_tag_in_a_value_is_text():
    value = "{% for i in json %}${ body }{% endfor %}"
    gives(text("{% for i in json %}${ i }{% endfor %}"), {"json": [value]}, {"body": value})


@pytest.mark.parametrize("field", ["xml", "text"])
def test_values_in_blocks_are_escaped_as_xml(field):
    template = (
        '{% set all = json.items %}\n<?xml version="1.0"?>'
        '<o>{% for i in all %}<i{% if i.qty %} s="${ i.sku }"{% endif %}>${ i.sku }</i>{% endfor %}</o>'
    )
    body = '<?xml version="1.0"?><o><i s="a&lt;b">a&lt;b</i><i>c&quot;d</i><i s="e&amp;f">e&amp;f</i></o>'
    gives([{"setBody": {field: template}}], {"json": ORDER}, {"body": body})


@pytest.mark.parametrize("field", ["json", "text"])
def test_values_in_blocks_are_escaped_as_json(field):
    template = '[{% for i in json.items %}"${ i.sku }"{% if not loop.last %},{% endif %}{% endfor %}]'
    expect = {"json": ["a<b", 'c"d', "e&f"], "headers": {"Content-Type": "application/json"}}
    gives([{"setBody": {field: template}}], {"json": ORDER}, expect)


def test_json_with_a_stray_comma_is_not_sent():
    gives(tree("[{% for i in json.items %}${ i },{% endfor %}]"), {"json": ORDER}, refused("no valid JSON"))


def test_blocks_in_a_url_a_header_and_a_queue_name():
    url = "https://a.test/in{% if json.id %}?{% for i in json.items %}s=${ i.sku }&{% endfor %}{% endif %}"
    steps = [
        {"name": "a", "http": {"url": url, "headers": {"X": "{% if json.id %}${ 'a\\nb' }{% endif %}"}}},
        {
            "name": "b",
            "amqp": {"broker": "main", "queue": "{% if json.id > 5 %}big{% else %}small{% endif %}"},
        },
    ]
    calls = [
        {"step": "a", "to": "https://a.test/in?s=a%3Cb&s=c%22d&s=e%26f&", "headers": {"X": "a%0Ab"}},
        {"step": "b", "to": "big"},
    ]
    passes(steps, {"messages": [{"json": ORDER}], "calls": calls})


def test_a_block_does_not_free_a_url_from_its_rules():
    steps = [{"http": {"url": "https://a.test/in{% for s in json %}/${ s }{% endfor %}"}}]
    gives(steps, {"json": ["a", ".."]}, refused("may not be empty, . or .."))
    chosen = "https://{% if json.a %}a{% else %}b{% endif %}.test/"
    assert "allowedHosts must list" in mistakes([{"http": {"url": chosen}}])


def test_a_key_may_come_from_blocks_but_not_from_a_null():
    key = "{% for i in json %}${ i | upper }{% endfor %}"
    steps, store = [{"idempotent": {"key": key}}], {"secretName": "db"}
    messages = [{"json": ["a"]}, {"json": ["A"], "expect": {"outcome": "duplicate"}}]
    passes(steps, {"messages": messages}, store=store)
    gives(steps, {"json": ["a", None]}, refused("a value is null"), store=store)
    gives(steps, {"json": []}, refused("is empty"), store=store)


@pytest.mark.parametrize("items", [["a"], ["a", "b"]])
def test_a_loop_takes_one_element_like_many(items):
    body = "<o>" + "".join(f"<i><p q='1'>no</p><p q='2'>{it}</p></i>" for it in items) + "</o>"
    template = "{% for i in xml.o.i %}${ xpath('p[@q=2]', i) }{% endfor %}"
    gives(text(template), {"body": body}, {"body": "".join(items)})


@pytest.mark.parametrize(
    ("template", "error"),
    [
        ("{% for i in json.items %}${ 1 / i.qty }{% endfor %}", "at item 2 of json.items"),
        ("{% for i in json.items %}${ i.price }{% endfor %}", "i.price is undefined"),
        ("{% for i in json.tags %}{% endfor %}", "a loop needs a list, not an object"),
        ("{% for i in json.note %}{% endfor %}", "a loop needs a list, not null"),
        ("{% for a, b in json.items %}{% endfor %}", "not a list of 2 values"),
        ("{% if json.missing %}{% endif %}", "json.missing is undefined"),
        ("${ xpath('a', json.id) }", "can start only at one XML node"),
    ],
)
def test_a_failure_names_its_cause(template, error):
    gives(text(template), {"json": ORDER}, refused(error))


@pytest.mark.parametrize(
    ("template", "mistake"),
    [
        ("{% for i in json %}", "lacks its {% endfor %}"),
        ("{% for i in json %}{% if i %}{% endfor %}", "{% endfor %} comes where {% endif %} is due"),
        ("{% endif %}", "belongs to no block"),
        ("{% if json %}{% else if body %}{% endif %}", "write elif"),
        ("{% assign a = 1 %}", "write ${ '{%' }"),
        ("{% if json", "a {% is not closed"),
        ("{% if ${ json.a } %}{% endif %}", "stands bare"),
        ("{% for i in json %}{% endfor %}${ i }", "there is no variable i"),
        ("{% for i in json %}${ loop.idnex }{% endfor %}", "did you mean index?"),
        ("{% for header in json %}{% endfor %}", "header has a meaning already"),
        (
            "{% set n = 0 %}{% for i in json %}{% set n = n + 1 %}{% endfor %}",
            "cannot be changed inside this loop",
        ),
        ('<a b="{% if json %}"{% endif %}>${ body }</a>', "what follows cannot be escaped"),
        ("{% if json %}" * 17 + "{% endif %}" * 17, "nested more than 16 deep"),
    ],
)
def test_check_names_the_mistake(template, mistake):
    assert mistake in mistakes(text(template))


def test_check_looks_at_the_xml_of_every_branch():
    template = "<a>{% if json.a %}<b/>{% elif json.b %}<c>{% else %}<d/>{% endif %}</a>"
    assert "is not well-formed XML" in mistakes([{"setBody": {"xml": template}}])


def test_a_tree_repeats_and_chooses():
    line = {"n": "${ loop.index }", "sku": "<${ i.sku }>", "big": {"$if": "i.qty > 2", "$then": True}}
    mapping = {
        "lines": {"$each": "json.items", "$as": "i", "$do": {"$if": "i.qty", "$then": line}},
        "none": {"$each": "${ json.none }", "$do": "${ item }"},
        "table": {"$each": "[1, 2]", "$as": "a", "$do": {"$each": "[3, 4]", "$do": "${ a * item }"}},
        "note": {"$if": "json.note", "$then": "${ json.note }", "$else": "-"},
        "list": [1, {"$if": "json.note", "$then": 2}],
        "${ '$if' }": {"$ref": 1},
    }
    result = {
        "lines": [{"n": 1, "sku": "<a<b>"}, {"n": 3, "sku": "<e&f>", "big": True}],
        "none": [],
        "table": [[3, 4], [6, 8]],
        "note": "-",
        "list": [1],
        "$if": {"$ref": 1},
    }
    gives(tree(mapping), {"json": ORDER}, {"json": result})


def test_a_false_if_sets_no_header_and_no_form_field():
    values = {"a": {"$if": "json.id", "$then": "new"}, "b": {"$if": "json.note", "$then": "new"}}
    steps = [{"setHeaders": values}, {"setBody": {"form": values}}]
    gives(
        steps,
        {"json": ORDER, "headers": {"b": "old"}},
        {"headers": {"a": "new", "b": "old"}, "body": "a=new"},
    )


@pytest.mark.parametrize(
    ("mapping", "mistake"),
    [
        ({"a": {"$each": "json"}}, "setBody.json.a: needs both $each and $do"),
        ({"a": {"$if": "json", "$then": 1, "$esle": 2}}, "did you mean $else?"),
        ({"a": {"$each": "json", "$as": "json", "$do": 1}}, "json has a meaning already"),
        ({"a": {"$each": "json", "$do": 1}, "b": "${ item }"}, "setBody.json.b: there is no variable item"),
        ({"$if": "json", "$then": 1}, "a body cannot be left out"),
    ],
)
def test_check_names_the_mistake_in_a_tree(mapping, mistake):
    assert mistake in mistakes(tree(mapping))


def test_a_long_list_is_mapped():
    """Quadratic time would take this beyond the time limit of a command."""
    body = "<o>" + "<i><p q='2'>7</p></i>" * 50_000 + "</o>"
    steps = [
        *tree({"$each": "xml.o.i", "$do": {"p": "${ xpath('p[@q=2]', item) | number }"}}),
        *text("{% for i in json %}${ i.p }{% endfor %}"),
        *text("${ body | length }"),
    ]
    gives(steps, {"body": body}, {"body": "50000"})


@pytest.mark.parametrize(
    "steps", [text("{% for i in json %}${ body }{% endfor %}"), tree({"$each": "json", "$do": "${ body }"})]
)
def test_a_result_has_a_limit(steps):
    gives(steps, {"body": json.dumps([0] * 30_000)}, refused("larger than a message may be"))


def test_rounds_have_a_limit():
    loops = "{% set all = json | list %}{% for a in all %}{% for b in all if false %}{% endfor %}{% endfor %}"
    gives(text(loops), {"json": [0] * 3200}, refused("10000000 rounds"))


def test_a_loop_of_bare_values_in_brackets_is_a_json_list():
    template = "[{% for i in json.items %}${ i.sku }{% if not loop.last %}, {% endif %}{% endfor %}]"
    gives(text(template), {"json": ORDER}, {"json": ["a<b", 'c"d', "e&f"]})


def test_check_refuses_text_that_is_json_or_xml_as_the_message_has_it():
    template = '{% if json.id %}{"a": "${ json.a }"}{% else %}<a>${ json.a }</a>{% endif %}'
    assert "JSON for some messages and XML for others" in mistakes(text(template))


def test_a_value_may_go_on_with_an_xml_name():
    steps = [{"setBody": {"xml": "<o>{% for i in json %}<Name${ i }>x</Name${ i }>{% endfor %}</o>"}}]
    gives(steps, {"json": [1, 2]}, {"body": "<o><Name1>x</Name1><Name2>x</Name2></o>"})
    gives(steps, {"json": ['1 a="b"']}, refused("a name is not one that XML allows"))


def test_each_takes_pairs_apart():
    steps = tree({"$each": "json.tags | items", "$as": "key, value", "$do": "${ key }${ value }"})
    gives(steps, {"json": ORDER}, {"json": ["x1", "y2"]})


@pytest.mark.parametrize("pairs", ["s=${ i.sku }{% if not loop.last %}&{% endif %}", "s=${ i.sku }&"])
def test_a_loop_of_pairs_is_a_form(pairs):
    steps = text("{% for i in json.items %}" + pairs + "{% endfor %}")
    gives(steps, {"json": ORDER}, {"contains": ["s=a%3Cb&s=c%22d&s=e%26f"]})


def test_xml_needs_one_root_however_many_rounds_there_are():
    steps = [{"setBody": {"xml": "{% for i in json %}<a>${ i }</a>{% endfor %}"}}]
    gives(steps, {"json": [1]}, {"body": "<a>1</a>"})
    gives(steps, {"json": [1, 2]}, refused("one root element"))
    gives(steps, {"json": []}, refused("one root element"))


def test_a_variable_that_finds_nothing_fails_only_where_it_is_needed():
    find = "{% set it = json.items | selectattr('qty', '>', 9) | first %}"
    gives(text(find + "${ it.sku if it is defined else '-' }"), {"json": ORDER}, {"body": "-"})
    gives(text(find + "${ it.sku }"), {"json": ORDER}, refused("it is undefined"))


@pytest.mark.parametrize(
    "steps",
    [
        text("{% for i in response.json %}${ i.a }{% endfor %}"),
        text("{% set i = response.json[0] %}${ i.a }"),
        tree({"$each": "response.json", "$do": "${ item.a }"}),
    ],
)
def test_an_answer_that_lacks_what_a_variable_reads_is_asked_for_again(steps):
    get = {"name": "get", "http": {"url": "http://shop", "method": "GET"}}
    mocks = {"get": [{"json": [{}]}, {"json": [{"a": 1}]}]}
    passes([get, *steps], {"messages": [{"expect": {"attempts": 2}}], "mocks": mocks})


def test_two_keys_that_come_out_equal_lose_no_value():
    steps = [{"setBody": {"json": {"${ json.a }": 1, "${ json.b }": 2}}}]
    gives(steps, {"json": {"a": "x", "b": "x"}}, refused("two keys of one object are the same"))
