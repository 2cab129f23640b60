//! An expression means the same for one element as for many, with attributes or without, by `xml` or by `xpath()`.

use std::sync::Arc;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value as Json, json};

use super::{Shape, Tree};
use crate::{
    message::Message,
    program::{Exchange, Expression, data::json},
};

/// `ITEMS` and `SKUS` stand for a path to the items and to their SKUs.
const EXPRESSIONS: &[&str] = &[
    "ITEMS | length",
    "SKUS | length",
    "SKUS | first",
    "SKUS | last | upper",
    "SKUS[0]",
    "SKUS[-1] | string | length",
    "SKUS[:1] | join",
    "SKUS[1:] | length",
    "SKUS | list",
    "SKUS | reverse | join('/')",
    "SKUS | sort",
    "SKUS | unique | length",
    "SKUS | map('lower') | list",
    "SKUS | select('startingwith', 'A') | list",
    "SKUS | reject('in', ['A1', 'b&c']) | list",
    "SKUS | batch(2) | list",
    "SKUS | chain(['x']) | list",
    "SKUS | zip(SKUS) | map('join', '=') | list",
    "SKUS + ['x']",
    "SKUS == ['A1']",
    "SKUS is sequence",
    "'A1' in SKUS",
    "'A' not in SKUS",
    "SKUS[0] in ['A1', 'A100']",
    "SKUS[0] == 'A1'",
    "SKUS[0] ~ '!'",
    "SKUS[0] | odata",
    "SKUS[0] | urlencode",
    "SKUS[0] | b64encode",
    "SKUS[0] | split('1')",
    "SKUS[0] | tojson",
    "{'A1': 'known'}[SKUS[0]] | default('unknown')",
    "ITEMS[0].Qty * 2",
    "ITEMS[0].Qty > ITEMS[-1].Qty",
    "ITEMS[0].Qty is even",
    "'yes' if ITEMS[0].Qty else 'no'",
    "'%s:%05d:%.2f' | format(SKUS[0], ITEMS[0].Qty, ITEMS[0].Qty)",
    "ITEMS | sum(attribute='Qty')",
    "ITEMS | map(attribute='Qty') | max | number",
    "ITEMS | sort(attribute='Qty') | join(' ', attribute='Sku')",
    "ITEMS | selectattr('Qty', 'gt', 9) | map(attribute='Sku') | list",
    "ITEMS | selectattr('Sku', 'eq', 'A1') | length",
    "ITEMS | rejectattr('Qty') | length",
    "ITEMS | groupby('Sku') | map(attribute='grouper') | list",
    "ITEMS | groupby('Sku') | map(attribute='list') | map('length') | list",
];

fn value(expression: &str, body: &str) -> Json {
    let compiled = Expression::compile(expression, &Default::default()).unwrap();
    let value = compiled.value(&Exchange::new(Message::new(body.to_owned()), 1));
    serde_json::from_str(&json::to_string(&value.unwrap_or_else(|it| panic!("{}", it.message)))).unwrap()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 40, ..Config::default() })]

    /// The reference is the same expression on JSON, where a list is a list and a value has no attributes.
    #[test]
    fn nodes_mean_what_a_list_of_their_texts_means(
        items in prop::collection::vec((prop::sample::select(&["A1", "A100", "b&c", "ü"][..]), 0..12, any::<bool>()), 1..4),
    ) {
        let element = |&(sku, quantity, has_attributes): &(&str, i32, bool)| {
            let (sku, attribute) = (sku.replace('&', "&amp;"), if has_attributes { " a='1'" } else { "" });
            format!("\n <Item{attribute}><Sku{attribute}>{sku}</Sku><Qty{attribute}>{quantity}</Qty></Item>")
        };
        let xml = format!("<Order>{}</Order>", items.iter().map(element).collect::<String>());
        let json = json!({
            "items": items.iter().map(|(sku, quantity, _)| json!({"Sku": sku, "Qty": quantity})).collect::<Json>(),
            "skus": items.iter().map(|item| item.0).collect::<Json>(),
        });
        for expression in EXPRESSIONS {
            let with = |items: &str, skus: &str| expression.replace("ITEMS", items).replace("SKUS", skus);
            let expected = value(&with("json.items", "json.skus"), &json.to_string());
            for path in [with("xml.Order.Item", "xml.Order.Item.Sku"), with("xpath('//Item')", "xpath('//Sku')")] {
                prop_assert_eq!(&value(&path, &xml), &expected, "{} on {}", path, xml);
            }
        }
    }

    #[test]
    fn any_key_becomes_a_name(key in "[^@#:]{0,6}") {
        let mut xml = String::new();
        super::write(&key, &"x".into(), &mut xml).unwrap();
        let read: Json = serde_json::from_str(&Shape::default().read(&Tree::parse(&xml.into()).unwrap()).to_string()).unwrap();
        prop_assert_eq!(read, json!({super::element_name(&key): "x"}));
    }
}

#[test]
fn a_wide_element_is_scanned_once_for_any_number_of_look_ups() {
    let tree = Tree::parse(&format!("<a>{}<c/></a>", "<b/>".repeat(1000)).into()).unwrap();
    let root = tree.document().document_element().unwrap();
    assert_eq!(["b", "c", "d"].map(|name| tree.named(root, name).len()), [1000, 1, 0]);
    assert!(Arc::ptr_eq(&tree.named(root, "b"), &tree.named(root, "b")));
}

#[test]
fn the_document_borrows_from_the_body() {
    let body: Arc<str> = "<a b='c'>text</a>".into();
    let tree = Tree::parse(&body).unwrap();
    let text = tree.text(tree.document().document_element().unwrap());
    assert!(body.as_bytes().as_ptr_range().contains(&text.as_ptr()));
}
