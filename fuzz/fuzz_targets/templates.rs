//! Any text compiles as a template of each kind, with parameters, and as an XML Schema, or gives an error.

#![no_main]

use weir_engine::documents;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let flow = serde_json::json!({
        "apiVersion": "weir.dev/v1alpha1",
        "kind": "IntegrationFlow",
        "metadata": {"name": "fuzz"},
        "spec": {
            "parameters": {"values": {"a": text}},
            "from": {"store": {"name": "in"}},
            "steps": [
                {"setBody": {"text": format!("{{% for a in json %}}{text}{{% endfor %}}")}},
                {"setBody": {"json": {"$each": text, "$do": text}}},
                {"log": {"message": format!("${{ param.a | regex_replace('(.)', param.a) }}{text}")}},
                {"validate": {"xsd": {"source": text}}},
            ],
        },
    });
    let _ = documents::parse("fuzz.yaml", &flow.to_string());
});
