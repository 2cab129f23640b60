//! The profiles as the table in the manual.

use super::{Addressing, BrokerType, Delay, Management, Profile};

type Column = (&'static str, fn(&Profile) -> String);

const COLUMNS: [Column; 10] = [
    ("Tested against", |it| if it.tested_for_real { "**the broker**" } else { "a script" }.into()),
    ("A queue's address", |it| match it.addressing {
        Addressing::Plain => "`NAME`".into(),
        Addressing::Paths => "`/queues/NAME`".into(),
        Addressing::Capabilities => "`NAME`, capability `queue`".into(),
        Addressing::Prefixes { queue, .. } => format!("`{queue}NAME`"),
    }),
    ("Creates queues", |it| match it.management {
        Management::OnFirstUse => "on first use".into(),
        management => yes_or_no(management != Management::None),
    }),
    ("A retry waits", |it| match it.delay {
        Delay::None => "in the worker".into(),
        Delay::Queues => "in delay queues".into(),
        Delay::Millis(_) | Delay::Timestamp(_) => "scheduled".into(),
    }),
    ("`reject`", |it| yes_or_no(it.reject)),
    ("`undeliverable`", |it| yes_or_no(it.undeliverable)),
    ("`transaction`", |it| yes_or_no(it.transactions)),
    ("Delivery limit", |it| it.delivery_limit.map_or("none".into(), |limit| limit.to_string())),
    ("Groups on several workers", |it| yes_or_no(it.pins_groups)),
    ("`virtualHost`", |it| yes_or_no(it.virtual_host_prefix.is_some())),
];

fn yes_or_no(yes: bool) -> String {
    if yes { "yes" } else { "no" }.into()
}

pub fn markdown_table() -> String {
    let line = |first: String, cells: [String; COLUMNS.len()]| format!("| {first} | {} |\n", cells.join(" | "));
    let row = |kind: BrokerType| line(format!("`{kind:?}`"), COLUMNS.map(|(_, cell)| cell(kind.profile())));
    let head = line("`type`".into(), COLUMNS.map(|(title, _)| title.into()))
        + &line("---".into(), COLUMNS.map(|_| "---".into()));
    head + &BrokerType::ALL.map(row).concat()
}
