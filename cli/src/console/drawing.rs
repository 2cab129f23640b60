//! A flow as the boxes that the page draws.

use serde::Serialize;
use serde_json::{Value, json};
use weir_engine::spec::{Action, FlowSpec, Step};

/// The fields that say most about a source or a step, best first.
const TELLING: &[&str] =
    &["queue", "topic", "url", "path", "name", "write", "get", "select", "delete", "call", "to", "address", "as"];

#[derive(Serialize)]
pub struct Drawing {
    source: Shape,
    steps: Vec<Shape>,
}

#[derive(Default, Serialize)]
struct Shape {
    /// As errors and counters know it.
    name: String,
    action: String,
    detail: String,
    /// `steps`, a handler, or a process.
    list: String,
    conditional: bool,
    /// How it runs its processes.
    remarks: Vec<String>,
}

impl Drawing {
    pub fn of(flow: &FlowSpec) -> Self {
        let (action, detail) = describe(&json!(flow.from));
        let transaction = Vec::from_iter(flow.transaction.map(|kind| format!("transaction: {kind:?}")));
        let source = Shape { name: detail.clone(), action, detail, remarks: transaction, ..Shape::default() };
        let steps = flow.all_steps().map(|(path, step)| {
            let (action, detail) = describe(&json!(step));
            let list = path.rsplit_once('[').map_or("", |(list, _)| list).to_owned();
            Shape {
                name: step.name.clone().unwrap_or(path),
                action,
                detail,
                list,
                conditional: step.when.is_some(),
                remarks: remarks(step),
            }
        });
        Self { source, steps: steps.collect() }
    }
}

fn remarks(Step { action, catch, .. }: &Step) -> Vec<String> {
    let (processes, parallel, rounds) = (action.processes(), action.parallel(), action.rounds());
    let remarks = [
        matches!(action.key(), "route" | "multicast" | "direct").then(|| processes.join(", ")),
        (parallel > 1).then(|| format!("{parallel} at a time")),
        (rounds > 1).then(|| format!("up to {rounds} rounds")),
        matches!(action, Action::Split(split) if split.zip.is_some()).then(|| "each file of a zip".to_owned()),
        action.gather().map(|_| "gathers the results".to_owned()),
        matches!(action, Action::Aggregate(_)).then(|| "once for each batch".to_owned()),
        catch.as_ref().map(|process| format!("catch: {process}")),
    ];
    remarks.into_iter().flatten().collect()
}

/// Reads the specification as data, so that a new kind of step is drawn with no change here.
fn describe(spec: &Value) -> (String, String) {
    let mut fields = spec.as_object().into_iter().flatten();
    let Some((action, settings)) = fields.find(|(field, _)| !matches!(field.as_str(), "name" | "when" | "catch"))
    else {
        return Default::default();
    };
    let detail = TELLING.iter().find_map(|field| settings[field].as_str()).or(settings.as_str()).unwrap_or_default();
    let detail = detail.split_once("://").map_or(detail, |(_, rest)| rest);
    // A query may hold a key.
    (action.clone(), detail.split('?').next().unwrap_or_default().to_owned())
}
