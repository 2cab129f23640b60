//! A `traceparent` that is accepted is passed on with the same meaning.

#![no_main]

#[path = "../../worker/src/observe/trace/context.rs"]
mod context;

use context::Context;

libfuzzer_sys::fuzz_target!(|header: &str| {
    if let Some(context) = Context::parse(header) {
        let written = context.to_string();
        assert_eq!(Context::parse(&written), Some(context));
        assert!(header.trim()[2..53].eq_ignore_ascii_case(&written[2..53]));
    }
});
