//! A trace as `weir test --trace` and `weir trace` print it.

use std::collections::BTreeMap;

use weir_engine::program::trace::{Changes, Excerpt, Trace, TracedStep};

use crate::monitor::output::{lines, one_line, plural};

const INDENT: &str = "    ";

/// `place` ends the heading: `at 4s`. Each line ends with a line break.
pub fn of(trace: &Trace, place: &str) -> String {
    let mut text = vec![one_line(&format!("{}, attempt {}, {place}", trace.id, trace.attempt))];
    text.push("  arrived".to_owned());
    text.extend(changes(&trace.arrived));
    text.extend(trace.steps.iter().flat_map(step));
    if trace.left_out > 0 {
        text.push(format!("  {} not shown", plural(trace.left_out, "more step")));
    }
    text.push(format!("  => {}\n", one_line(&trace.outcome)));
    text.join("\n")
}

fn step(step: &TracedStep) -> Vec<String> {
    let name = step.part.as_ref().map_or(step.name.clone(), |part| format!("{}, part {part}", step.name));
    let mut text = vec![format!("  {}{}", one_line(&name), if step.skipped { " (skipped)" } else { "" })];
    text.extend(step.lines.iter().map(|line| labelled("log", line)));
    text.extend(step.answer.iter().map(|answer| body(&format!("answer {}", answer.status), &answer.body)));
    text.extend(changes(&step.changes));
    text.extend(step.error.iter().map(|error| labelled("FAILED", error)));
    text
}

fn changes(changes: &Changes) -> Vec<String> {
    let values = |kind: &str, values: &BTreeMap<String, Option<String>>| -> Vec<String> {
        let line = |(name, value): (_, &Option<String>)| {
            labelled(&format!("{kind} {name}"), value.as_deref().unwrap_or("(removed)"))
        };
        values.iter().map(line).collect()
    };
    let body = changes.body.iter().map(|excerpt| body("body", excerpt)).collect();
    [values("header", &changes.headers), values("property", &changes.properties), body].concat()
}

fn body(label: &str, Excerpt { text, size, cut }: &Excerpt) -> String {
    match text {
        _ if *size == 0 => labelled(label, "(empty)"),
        Some(text) if *cut => labelled(label, &format!("{text}… ({size} bytes in all)")),
        Some(text) => labelled(label, text),
        None => labelled(label, &format!("({size} bytes, binary or compressed)")),
    }
}

/// Further lines stand behind a bar, so that none can pass for a step.
fn labelled(label: &str, text: &str) -> String {
    format!("{INDENT}{}: {}", one_line(label), lines(text.trim_end()).replace('\n', &format!("\n{INDENT}| ")))
}
