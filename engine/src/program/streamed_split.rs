//! Finds the `split.csv` that can read its file piece by piece, because no other step would miss the body.

use super::steps::{Action, Split, Step};
use crate::spec::BodyUse;

/// `parts` are the flow's own steps, and then its handlers.
pub fn find(parts: &mut [Vec<Step>; 4]) -> Option<&mut Split> {
    let [steps, handlers @ ..] = parts;
    let first_reader = steps.iter().position(|step| step.body_use != BodyUse::Ignores)?;
    let (step, after) = steps[first_reader..].split_first_mut()?;
    let is_only_reader = needs_no_body(after) && handlers.iter().all(|steps| needs_no_body(steps));
    let is_plain = step.when.is_none() && step.catch.is_none();
    match &mut step.action {
        Action::Split(split) if split.can_stream() && is_plain && is_only_reader => Some(split),
        _ => None,
    }
}

/// Whether the steps ignore the body, at least until they have replaced it.
fn needs_no_body(steps: &[Step]) -> bool {
    let first_user = steps.iter().find(|step| step.body_use != BodyUse::Ignores);
    first_user.is_none_or(|step| step.body_use == BodyUse::Replaces && step.when.is_none())
}

#[cfg(test)]
mod tests {
    use crate::{plan::Plan, program::Program};

    fn streams(rest: &str) -> bool {
        let flow = format!("from: {{sftp: {{url: 'sftp://host', secretName: login}}}}\nprocesses: {{p: []}}\n{rest}");
        let flow = serde_saphyr::from_str(&flow.replace("SPLIT", "{split: {csv: {}, call: p}}")).unwrap();
        let plan = Plan::resolve("shop", "rows", &flow, |_| None, |_| None).unwrap();
        Program::compile(&plan).unwrap().streams_body()
    }

    #[test]
    fn a_file_streams_only_if_no_other_step_could_miss_its_body() {
        assert!(streams("steps: [SPLIT]"));
        assert!(streams("steps: [{setHeaders: {File: '${ header.FileName }'}}, SPLIT]"));
        assert!(streams("steps: [SPLIT]\nonError: [{setBody: {text: '${ error.body }'}}, {call: p}]"));
        assert!(!streams("steps: [{setHeaders: {Size: '${ body | length }'}}, SPLIT]"));
        assert!(!streams("steps: [{setBody: {text: a}}, SPLIT]"));
        assert!(!streams("steps: [SPLIT, {http: {url: 'http://erp'}}]"));
        assert!(!streams("steps: [SPLIT]\nonError: [{call: p}]"));
    }

    #[test]
    fn what_counts_is_what_an_expression_reads_and_not_its_words() {
        assert!(streams("steps: [{log: {message: 'the body of ${ header[\"json\"] }'}}, SPLIT]"));
        assert!(!streams("steps: [{when: 'xpath(\"/a\")', stop: {}}, SPLIT]"));
        assert!(!streams("steps: [SPLIT]\nmessageLog: {keys: {order: json.id}}"));
    }
}
