"""`validate.xsd`."""

import pytest

from language.helpers import config_map, gives, mistakes, passes, refused, run_case


def schema(content, namespace="urn:o"):
    return (
        f'<x:schema xmlns:x="http://www.w3.org/2001/XMLSchema" xmlns:o="urn:o" xmlns:c="urn:c"'
        f' targetNamespace="{namespace}" elementFormDefault="qualified">{content}</x:schema>'
    )


def sequence(content, name="Order", rest=""):
    body = f"<x:complexType><x:sequence>{content}</x:sequence></x:complexType>{rest}"
    return f'<x:element name="{name}">{body}</x:element>'


def restricted(name, facet, base="string"):
    restriction = f'<x:simpleType><x:restriction base="x:{base}">{facet}</x:restriction></x:simpleType>'
    return f'<x:element name="{name}" minOccurs="0">{restriction}</x:element>'


ORDER = schema(
    sequence(
        '<x:element name="Id" type="x:int" maxOccurs="unbounded"/>'
        + restricted("Unit", '<x:enumeration value="PCE"/>')
        + restricted("Code", '<x:pattern value="[A-Z]+"/>')
        + restricted("Qty", '<x:maxInclusive value="9"/>', "decimal")
        + '<x:element name="Kind" fixed="a" type="x:string" minOccurs="0"/>',
        rest='<x:unique name="ids"><x:selector xpath="o:Id"/><x:field xpath="."/></x:unique>',
    )
)
VALIDATE = [{"validate": {"xsd": {"source": ORDER}}}]


def order(content):
    return {"body": f'<Order xmlns="urn:o">\n{content}</Order>'}


def test_a_valid_body_passes_unchanged():
    message = order("<Id>1</Id><Unit>PCE</Unit><Qty>1.50</Qty>")
    gives(VALIDATE, message, message)


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("<Id>secret's</Id>", "in Id at line 2, column 1: a value is not a valid int"),
        ("<Id>1</Id><Unit>' is not secret</Unit>", "a value is not one of the allowed values"),
        ("<Id>1</Id><Code>secret</Code>", "a value does not match pattern '[A-Z]+'"),
        ("<Id>1</Id><Qty>4711</Qty>", "a value exceeds maxInclusive 9"),
        ("<Id>1</Id><Kind>secret</Kind>", "has fixed value 'a' but holds another"),
        ("<Id>4711</Id><Id>4711</Id>", "a value is there twice"),
        ("<Id>1</Id><secret/>", "Unexpected element '…'"),
        ("<Id>1</Id><Qty>1</Qty><Unit>PCE</Unit>", "Unexpected element 'Unit'"),
        ("", "element 'Id'"),
        ("<Id>", "is not XML"),
    ],
)
def test_an_error_names_the_rule_and_nothing_of_the_body(content, error):
    gives(VALIDATE, order(content), refused(error))
    said = run_case(VALIDATE, {"messages": [order(content)]}).stdout
    assert error in said and "secret" not in said and "4711" not in said


def test_the_namespace_counts():
    gives(
        VALIDATE, {"body": "<Order><Id>1</Id></Order>"}, refused("No element declaration found for 'Order'")
    )


def test_very_many_errors_take_no_longer_than_their_number():
    steps = [
        {
            "validate": {
                "xsd": {
                    "source": schema(sequence('<x:element name="Id" type="x:int" maxOccurs="unbounded"/>'))
                }
            }
        }
    ]
    gives(steps, order("<Id>x</Id>\n" * 100_000), refused("(and 99999 more)"))


def group(name, content):
    return f'<x:group name="{name}"><x:sequence>{content}</x:sequence></x:group>'


FILES = {
    "order.xsd": schema(
        '<x:include schemaLocation="../parts/head.xsd"/><x:include schemaLocation="Item.XSD"/>'
        '<x:import namespace="http://www.w3.org/XML/1998/namespace" schemaLocation="xml.xsd"/>'
        + sequence('<x:element ref="o:Head"/><x:element ref="o:Item"/>')
    ),
    "head.xsd": schema(
        '<x:include schemaLocation="order.xsd"/><x:import namespace="urn:c" schemaLocation="v2/common.xsd"/>'
        + sequence('<x:group ref="c:Outer"/>', "Head")
    ),
    "item.xsd": schema('<x:import namespace="urn:c"/>' + sequence('<x:group ref="c:Outer"/>', "Item")),
    "common.xsd": (
        '<?xml version="1.0" encoding="UTF-16"?>'
        + schema(
            group("Outer", '<x:group ref="c:Inner"/>') + group("Inner", '<x:element name="N" type="x:int"/>'),
            "urn:c",
        )
    ).encode("utf-16"),
}
COMPOSED = {"configMap": "schemas", "key": "order.xsd", "imports": [{"configMap": "schemas"}]}


def test_includes_and_imports_come_from_what_the_flow_names():
    head, good = '<Head><N xmlns="urn:c">1</N></Head>', '<Item><N xmlns="urn:c">2</N></Item>'
    messages = [
        order(head + good),
        order(head + good.replace("2", "x")) | {"expect": refused("not a valid int")},
        order(head + "<Item/>") | {"expect": refused("breaks its XML Schema in Item")},
    ]
    passes([{"validate": {"xsd": COMPOSED}}], {"messages": messages}, config_map("schemas", **FILES))


def test_a_file_that_the_flow_does_not_name_is_not_read(tmp_path):
    (tmp_path / "other.xsd").write_text(ORDER)
    source = schema(f'<x:include schemaLocation="{tmp_path}/other.xsd"/>')
    assert "refers to other.xsd" in mistakes([{"validate": {"xsd": {"source": source}}}])
    steps = [{"validate": {"xsd": COMPOSED | {"imports": [{"configMap": "schemas", "key": "head.xsd"}]}}}]
    assert "name it in xsd.imports" in mistakes(steps, config_map("schemas", **FILES))


@pytest.mark.parametrize(
    ("source", "mistake"), [("<a>", "is not well-formed XML"), ("<a/>", "is not a usable XML Schema")]
)
def test_check_names_a_schema_that_is_none(source, mistake):
    assert mistake in mistakes([{"validate": {"xsd": {"source": source}}}])


BYTES = '<x:simpleType name="Bytes"><x:restriction base="x:hexBinary"/></x:simpleType>'
WORDS = '<x:simpleType name="Words"><x:list itemType="x:string"/></x:simpleType>'
PATTERNS = r'<x:pattern value="\d+"/><x:pattern value="[a-zü]+"/><x:maxLength value="2"/>'


@pytest.mark.parametrize(
    ("base", "facet", "valid", "invalid", "error"),
    [
        (
            "x:string",
            '<x:maxLength value="3"/>',
            ["äöü", "a\nb", ""],
            ["äöüß", "abcd"],
            "keep to maxLength 3",
        ),
        ("x:string", '<x:minLength value="2"/>', ["äö"], ["ä"], "keep to minLength 2"),
        ("x:token", '<x:length value="2"/>', ["東京", " ab "], ["ü", "abc"], "keep to length 2"),
        (
            "x:decimal",
            '<x:totalDigits value="3"/>',
            ["000012.500", "-1.25", "100", "100.0", "0.001", ".5"],
            ["1000", "12.25", "0.0001", "1000.0"],
            "keep to totalDigits 3",
        ),
        ("x:string", PATTERNS, ["12", "üb"], ["1a"], "does not match pattern"),
        ("o:Bytes", '<x:length value="2"/>', ["0A0B"], ["0A"], "length 2"),
        ("o:Words", '<x:maxLength value="2"/>', ["one two"], ["a b c"], "maxLength 2"),
    ],
    ids=["maxLength", "minLength", "length", "totalDigits", "patterns", "bytes", "list"],
)
def test_facets_count_as_the_standard_says(base, facet, valid, invalid, error):
    named = f'<x:simpleType name="T"><x:restriction base="{base}">{facet}</x:restriction></x:simpleType>'
    source = schema(BYTES + WORDS + named + sequence('<x:element name="It" type="o:T"/>'))
    messages = [order(f"<It>{it}</It>") for it in valid]
    messages += [{**order(f"<It>{it}</It>"), "expect": refused(error)} for it in invalid]
    passes([{"validate": {"xsd": {"source": source}}}], {"messages": messages})
