"""`convert`, and CSV as spreadsheets save it."""

import base64

import pytest

from language.helpers import SEND, gives, passes, refused

ROWS = [{"id": "007", "name": "Müller, A;\nB", "price": "1,50"}, {"id": "8", "name": 'a "b"', "price": ""}]
COMMAS = 'id,name,price\n007,"Müller, A;\nB","1,50"\n8,"a ""b""",\n'
SEMICOLONS = 'id;name;price\r\n007;"Müller, A;\nB";1,50\r\n8;"a ""b""";\r\n'


def convert(source, target, **options):
    return [{"convert": {"from": source, "to": target, **options}}]


def file(content):
    return {"base64": base64.b64encode(content if isinstance(content, bytes) else content.encode()).decode()}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (COMMAS, {}),
        (COMMAS.replace("id,name,price", "Id,NAME,price"), {"columns": ["id", "name"]}),
        (COMMAS.rstrip(), {}),
        (COMMAS.encode("utf-8-sig"), {}),
        (SEMICOLONS, {}),
        (SEMICOLONS.encode("cp1252"), {"charset": "windows-1252"}),
        ('id\tname\tprice\r\n007\t"Müller, A;\nB"\t1,50\r\n8\t"a ""b"""\t\r\n'.encode("utf-16"), {}),
        ("sep=;\r\n" + SEMICOLONS, {}),
        ("\n;;\r\n" + SEMICOLONS + ";;\r\n\r\n", {}),
        (SEMICOLONS.replace("\r\n", ";;\r\n"), {}),
        ("Prices, January;;\r\n" + SEMICOLONS, {"skipLines": 1}),
        ("Prices\r" + SEMICOLONS.replace("\r\n", "\r"), {"skipLines": 1}),
        ("sep=;\r" + SEMICOLONS.replace("\r\n", "\r"), {}),
        (COMMAS.split("\n", 1)[1], {"header": False, "columns": ["id", "name", "price"]}),
    ],
)
def test_csv_gives_the_same_rows_however_it_was_saved(content, options):
    case = {"messages": [file(content)], "calls": [{"step": "send", "json": row} for row in ROWS]}
    passes([{"split": {"csv": options, "call": "row"}}], case, processes={"row": [SEND]})


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("Prices\n" + SEMICOLONS, "set csv.skipLines"),
        ("Prices;;\n" + SEMICOLONS, "set csv.skipLines"),
        ("Prices, January\n" + SEMICOLONS, "set csv.skipLines"),
        (SEMICOLONS.encode("cp1252"), "set csv.charset"),
        ("a,b;c\n1,2;3\n", "set csv.delimiter"),
        ("a,b\n1,2\n3\n", "line 3 has 1 fields"),
        ('a,b\n1,"2\n3,4\n', "the quote in line 2 is never closed"),
        ("", "it is empty"),
        ("a,a\n1,2\n", "column 2 has the same name"),
    ],
)
def test_doubtful_csv_is_refused_before_any_row_runs(content, error):
    case = {"messages": [{**file(content), "expect": refused(error)}], "calls": []}
    passes([{"split": {"csv": {}, "call": "row"}}], case, processes={"row": [SEND]})


def test_a_space_after_each_delimiter_and_the_case_of_named_columns_do_not_matter():
    steps = convert("csv", "json", csv={"columns": ["id"]})
    gives(
        steps,
        {"body": 'ID, name\n1, "a"\n2,  b'},
        {"json": [{"id": "1", "name": "a"}, {"id": "2", "name": " b"}]},
    )


def test_csv_that_is_written_holds_no_formula():
    body = '[{"b": "=1+1", "a": -1.50}, {"a": "-2", "c": "x,y"}]'
    gives(convert("json", "csv"), {"body": body}, {"body": 'b,a,c\r\n\'=1+1,-1.50,\r\n,-2,"x,y"\r\n'})


def test_xml_and_json_convert_both_ways_with_namespaces():
    xml = '<p:a xmlns:p="urn:a" id="1"><p:b>x &amp; y</p:b><c k="v">007</c></p:a>'
    as_json = '{"p:a":{"@id":"1","p:b":["x & y"],"c":{"@k":"v","#text":"007"}}}'
    to_json = convert("xml", "json", keepPrefixes=True, lists=["p:b"])
    namespaces = {"p": "urn:a", "unused": "urn:u"}
    gives(
        to_json,
        {"body": xml.replace("p:", "q:").replace(":p", ":q")},
        {"body": as_json},
        namespaces=namespaces,
    )
    gives(convert("json", "xml"), {"body": as_json}, {"body": xml}, namespaces=namespaces)
    gives(convert("json", "xml"), {"body": as_json}, refused("not among the flow's namespaces"))
    gives(convert("xml", "json"), {"body": xml}, {"contains": ['{"a":{"@id":"1","b":"x & y"']})


def test_csv_and_xml_convert_both_ways():
    xml = "<rows><row><a>1</a></row><row><a>2</a></row></rows>"
    gives(convert("csv", "xml"), {"body": "a\n1\n2"}, {"body": xml})
    gives(convert("xml", "csv"), {"body": xml}, {"body": "a\r\n1\r\n2\r\n"})


def test_json_needs_one_root_to_be_xml():
    message = {"body": '{"a": 1.10, "b": null}'}
    gives(convert("json", "xml"), message, refused("set convert.root"))
    gives(convert("json", "xml", root="r"), message, {"body": "<r><a>1.10</a><b></b></r>"})
