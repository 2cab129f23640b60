//! The process's own log, on standard error.

use std::{
    env,
    io::{IsTerminal, stderr},
};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// One JSON object on each line, or plain text for a terminal, from the level in `WEIR_LOG`.
pub fn init_logging() {
    let asked = env::var("WEIR_LOG").ok().filter(|level| !level.trim().is_empty());
    let level = asked.map_or(Ok(LevelFilter::INFO), |level| level.trim().parse());
    // Libraries quote credentials and messages, so only Weir's own crates may log.
    let own = Targets::new().with_target("weir", *level.as_ref().unwrap_or(&LevelFilter::INFO));
    let lines = fmt::layer().with_writer(stderr).with_target(false).log_internal_errors(false);
    let lines = if stderr().is_terminal() {
        lines.boxed()
    } else {
        lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
    };
    let _ = tracing_subscriber::registry().with(lines).with(own).try_init();
    if level.is_err() {
        tracing::warn!("WEIR_LOG must be error, warn, info, debug or off; using info");
    }
}
