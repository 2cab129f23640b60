"""Regular expressions, padding, leading zeros, amounts, hashes and date arithmetic."""

import base64
import hashlib

import pytest

from language.helpers import gives, mistakes, refused


def value(expression):
    return [{"setBody": {"json": {"it": f"${{ {expression} }}"}}}]


@pytest.mark.parametrize(
    ("given", "expression", "result"),
    [
        ("PO-4711/10", r"json | regex_search('\d+')", "4711"),
        ("PO-4711/10", r"json | regex_search('/(\d+)')", "10"),
        ("PO-4711/10", r"json | regex_search('(\d+)/(\d+)(x)?')", ["4711", "10", None]),
        ("PO", r"json | regex_search('\d{2}') | default('none')", "none"),
        ("a1 b22", r"json | regex_findall('\\d+')", ["1", "22"]),
        ("a, b;c", r"json | regex_split('[,;]\s*')", ["a", "b", "c"]),
        ("01.03.2027", r"json | regex_replace('(\d+)\.(\d+)\.(\d+)', '$3$2$1x$$')", "20270301x$"),
        ("cat category", r"json | regex_replace('\bcat\b', 'dog')", "dog category"),
        (
            "DE12",
            r"[json is matching('de\d+'), json is matching('(?i)de\d+'), json is matching('DE|1')]",
            [False, True, False],
        ),
        (["a1", "b"], r"json | select('matching', '\w\d') | map('regex_replace', '\d', '')", ["a"]),
        ("a" * 5000, "json is matching('(a*)*b')", False),
        ("ü1", "[json | lpad(4), json | rpad(4, '.'), 7 | lpad(3, '0')]", ["  ü1", "ü1..", "007"]),
        (
            ["4711", 42, "007A", "", "0000000001"],
            "json | map('add_zeros', 6)",
            ["004711", "000042", "007A", "", "000001"],
        ),
        (
            ["004710", "000", "007A", " 01 ", "0.5"],
            "json | map('strip_zeros')",
            ["4710", "0", "007A", "1", "0.5"],
        ),
        (-1234567.5, "json | format_number(2, decimal=',', thousands='.')", "-1.234.567,50"),
        ("-12.500", "json | format_number(trailing_minus=true)", "12.500-"),
        (-5, "[json | lpad(4, 0), json | lpad(4), '-a' | lpad(3, '0')]", ["-005", "  -5", "0-a"]),
        (1234567, "json | format_number(0, thousands='.')", "1.234.567"),
        (-0.001, "json | format_number(2)", "0.00"),
        ("20270131", "json | date_add(months=1)", "2027-02-28"),
        ("2028-02-29", "json | date_add(years=1, weeks=1, days=-1)", "2029-03-06"),
        ("2027-03-01", "json | date_add(hours=-1)", "2027-02-28T23:00:00"),
        ("2027-03-01T10:00:00.250Z", "json | date_add(minutes='-15')", "2027-03-01T09:45:00.25Z"),
        ("2027-03-27T12:00:00+01:00", "json | date_add(days=1)", "2027-03-28T12:00:00+01:00"),
        (
            "2027-03-27T11:00:00Z",
            "json | date_add(days=1, zone='Europe/Berlin')",
            "2027-03-28T12:00:00+02:00",
        ),
        (
            "2027-03-27T12:00:00",
            "json | date_add(hours=24, zone='Europe/Berlin')",
            "2027-03-28T13:00:00+02:00",
        ),
        ("2027-03-01", "json | date_add(days=30) | date('%d.%m.%Y')", "31.03.2027"),
        (
            "20270301",
            "[json | date_diff('2027-02-01', 'days'), json | date_diff('99991231', 'days')]",
            [28, -2912018],
        ),
        ("2027-03-01T12:00:00+01:00", "json | date_diff('2027-03-01T09:30:30Z', 'minutes')", 89),
    ],
    ids=lambda it: str(it)[:40],
)
def test_filter(given, expression, result):
    gives(value(expression), {"json": given}, {"json": {"it": result}})


def test_xml_nodes_are_values_and_arguments():
    body = "<a><k>007</k><w>5</w><d>20270301</d><e>20270311</e></a>"
    expression = (
        "[xml.a.k | strip_zeros, xml.a.k | add_zeros(xml.a.w), xml.a.d | date_add(days=xml.a.w),"
        " xml.a.e | date_diff(xml.a.d, 'days'), xml.a.k is matching('0+7')]"
    )
    gives(value(expression), {"body": body}, {"json": {"it": ["7", "00007", "2027-03-06", 10, True]}})


@pytest.mark.parametrize("name", ["md5", "sha1", "sha256", "sha512"])
def test_hashes_take_text_as_utf8_and_the_body_as_it_is(name):
    binary = bytes(range(256))
    digest = base64.b64encode(hashlib.new(name, binary).digest()).decode()
    gives(
        value(f"['ü' | {name}, body | {name}('base64')]"),
        {"base64": base64.b64encode(binary).decode()},
        {"json": {"it": [hashlib.new(name, "ü".encode()).hexdigest(), digest]}},
    )


@pytest.mark.parametrize(
    ("given", "expression", "error"),
    [
        ("abc", "json | rpad(2)", "more than 2 characters"),
        ("123", "json | add_zeros(2)", "more than 2 characters"),
        (10**9, "'a' | lpad(json)", "the width must be from 0 to 10000"),
        ("a", r"json | regex_search('\d')", "is undefined"),
        ("a" * 10_000, "json | regex_replace('a', json)", "larger than a message may be"),
        ("99991231", "json | date_add(days=1)", "not within the years"),
        ("2027-03-01", "json | date_add(years=999999999999999999)", "not within the years"),
        ("2027-03-01", "json | date_add(days=1.5)", "not a whole number"),
        ("01.03.2027", "json | date_add(days=1)", "read it first"),
        ("00000000", "json | date_diff(now(), 'days')", "all zeros"),
        ("00000000", "json | date('%F')", "all zeros"),
    ],
    ids=lambda it: str(it)[:40],
)
def test_a_value_that_does_not_fit_fails(given, expression, error):
    gives(value(expression), {"json": given}, refused(error))


@pytest.mark.parametrize(
    ("expression", "mistake"),
    [
        ("json | regex_search('(a')", "the pattern is not valid: unclosed group"),
        ("json is matching('a(?=b)')", "look-around"),
        ("json | regex_search(json.pattern)", "must be written out"),
        ("json | regex_replace('(a)', '$2')", "names no group"),
        (r"json | regex_replace('(a)', '\1')", "with $1"),
        ("json | regex_replace('a')", "takes a pattern and a replacement"),
        ("json | date_add(3)", "by name"),
        ("json | date_add(day=3)", "did you mean days?"),
    ],
)
def test_check_names_the_mistake(expression, mistake):
    assert mistake in mistakes(value(expression))
