//! Properties that hold for any value or any input. Examples of each step are in tests/language.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::{
    Escape, Exchange, Template,
    data::{
        self,
        csv::{Dialect, Writer},
        json, xml,
    },
    expression::Scope,
};
use crate::{documents, failure::Failure, message::Message, spec::Csv};

fn render(template: &str, escape: Escape, body: &Value) -> Result<String, Failure> {
    let template = Template::compile(template, escape, &Scope::default()).unwrap();
    template.render(&Exchange::new(Message::new(body.to_string()), 1)).map(Into::into)
}

fn made_of(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(pieces), 0..12).prop_map(|pieces| pieces.concat())
}

#[rustfmt::skip]
fn awkward() -> impl Strategy<Value = String> {
    made_of(&[
        "a", "ü", "😀", " ", "\"", "'", "\\", "/", "..", ".", "?", "#", "&", "=", "%", "%2e", "@", ":", ",", ";", "<", ">",
        "]]>", "]", "\n", "\r", "\t", "${ body }", "{", "}", "&amp;", "-->",
    ])
}

#[rustfmt::skip]
fn syntax() -> impl Strategy<Value = String> {
    made_of(&[
        "${", "}", "{", "json", "header", "error", "response", "xml", "body", ".a", "[0]", "[", "]", "(", ")", ":", ",", " ",
        "'ü'", "'", "\"", "|", "| round(", "| sort", "| default", "| date('%Y')", "is ", "not ", " if ", " in ", "-", "*",
        "**", "/", "//", "%", "<", "==", "~", "0", "39", "1e30", "0.1", "99999999999999999999999999999999999999", "xpath(", "ü",
    ])
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 500, ..Config::default() })]

    #[test]
    fn a_value_stays_a_value_in_json(value in awkward()) {
        let text = render(r#"{"in": "\"${ json }", "whole": ${ json }}"#, Escape::Body, &json!(value)).unwrap();
        prop_assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), json!({"in": format!("\"{value}"), "whole": value}));
    }

    #[test]
    fn a_value_stays_a_value_in_xml(value in awkward()) {
        let template = r#"<a b='${ json }' c=">${ json }"><d>${ json }</d><e><![CDATA[${ json }${ json }]]></e></a>"#;
        let text = render(template, Escape::Xml, &json!(value)).unwrap();
        let read = json::to_string(&xml::Shape::default().read(&xml::Tree::parse(&text.into()).unwrap()));
        let expected = json!({"a": {"@b": value, "@c": format!(">{value}"), "d": value, "e": value.repeat(2)}});
        prop_assert_eq!(serde_json::from_str::<Value>(&read).unwrap(), expected);
    }

    #[test]
    fn a_value_stays_a_value_in_a_url(value in awkward()) {
        let Ok(text) = render("http://host/a/${ json }/b?q=${ json }", Escape::Url, &json!(value)) else {
            prop_assert!(["", ".", ".."].contains(&value.as_str()));
            return Ok(());
        };
        let url = url::Url::parse(&text).unwrap();
        let decode = |segment| percent_encoding::percent_decode_str(segment).decode_utf8().unwrap();
        prop_assert_eq!(url.path_segments().unwrap().map(decode).collect::<Vec<_>>(), ["a", &value, "b"]);
        prop_assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("q".into(), value.as_str().into())]);
    }

    #[test]
    fn a_value_stays_on_its_line_in_a_header(value in awkward()) {
        let text = render("${ json }", Escape::Header, &json!(value)).unwrap();
        prop_assert!(!text.contains(char::is_control));
    }

    #[test]
    fn csv_reads_what_it_writes(cells in prop::collection::vec(awkward().prop_map(|cell| format!("0{cell}")), 2)) {
        let rows = json!([{"a": cells[0], "b": cells[1]}]).to_string();
        let writer = Writer::new(Some(&serde_json::from_value::<Csv>(json!({"delimiter": ";"})).unwrap()), false).unwrap();
        let file = Message::new(writer.write(json::parse(&rows.as_str().into()).unwrap()).unwrap());
        let read = json::to_string(&Dialect::default().read(&file).unwrap().collect());
        prop_assert_eq!(serde_json::from_str::<Value>(&read).unwrap().to_string(), rows);
    }

    #[test]
    fn arithmetic_is_exact(left in -1_000_000_000_000_i64..1_000_000_000_000, right in 1_i64..1_000_000) {
        let sums = "${ json[0] / 100 * json[1] / json[1] * 100 == json[0] } ${ (json[0] // json[1]) * json[1] + json[0] % json[1] }";
        prop_assert_eq!(render(sums, Escape::Plain, &json!([left, right])).unwrap(), format!("true {left}"));
    }

    #[test]
    fn no_template_panics(texts in prop::collection::vec(syntax(), 40)) {
        let exchange = Exchange::new(Message::new(r#"{"a": [1.5, "ü", null]}"#), 1);
        for text in texts {
            drop(super::sap_condition::sap_condition(&text));
            for escape in [Escape::Url, Escape::Body] {
                let template = Template::compile(&format!("${{{text}}}"), escape, &Scope::default());
                drop(template.map(|template| template.render(&exchange).is_ok()));
            }
        }
    }

    #[test]
    fn no_body_or_file_panics(text in awkward(), bytes in any::<Vec<u8>>()) {
        for body in [text.clone().into_bytes(), bytes] {
            let exchange = Exchange::new(Message::new(body), 1);
            drop([exchange.content().json(), exchange.content().xml()].map(|value| value.map(|it| data::text(&it).len())));
            drop(Dialect::default().read(&exchange.message).map(Iterator::count));
        }
        drop(documents::parse("file", &text));
    }
}
