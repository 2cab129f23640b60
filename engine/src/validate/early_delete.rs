//! Finds a `store.delete` of selected entries that comes before anything has been done with them.

use crate::{
    problem::Problem,
    spec::{Action, FlowSpec, Step, StoreStep, Transaction},
};

const CAUSE: &str = "deletes the selected entries before a step has passed them on, so a failure would lose them; \
    move it after that step, or set transaction: Store";

pub fn problems(flow: &FlowSpec) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (list, steps) in flow.lists().filter(|_| flow.transaction != Some(Transaction::Store)) {
        for (index, step) in steps.iter().enumerate() {
            let Some(name) = store_step(step).and_then(|step| step.delete.as_ref()) else { continue };
            let mut unused = steps[..index].iter().rev().take_while(|step| !may_pass_on(step));
            let follows_select = unused.any(|step| store_step(step).is_some_and(|it| it.select.as_ref() == Some(name)));
            if follows_select && steps[index..].iter().any(may_pass_on) {
                problems.push(Problem::new(format!("spec.{list}[{index}].store.delete"), CAUSE));
            }
        }
    }
    problems
}

fn store_step(step: &Step) -> Option<&StoreStep> {
    step.target()?.store()
}

fn may_pass_on(step: &Step) -> bool {
    match &step.action {
        Action::Target(target) => target.store().is_none_or(|step| step.write.is_some()),
        action => !action.processes().is_empty(),
    }
}
