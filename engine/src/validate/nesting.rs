//! What may not stand inside a parallel step, a loop or a `gather`, however many calls lie between.

use crate::{
    problem::Problem,
    spec::{Action, FlowSpec},
};

const MOST_AT_ONCE: u32 = 256;
const MOST_ROUNDS: u32 = 1_000_000;

pub fn problems(flow: &FlowSpec) -> Vec<Problem> {
    let (widths, rounds) = (flow.multiples(Action::parallel), flow.multiples(Action::rounds));
    let gathers = flow.multiples(|action| 1 + u32::from(action.gather().is_some()));
    let mut problems = Vec::new();
    for (index, (path, step)) in flow.all_steps().enumerate() {
        let action = &step.action;
        let mut note = |field: &str, cause: String| {
            problems.push(Problem::new(format!("spec.{path}.{}{field}", action.key()), cause));
        };
        let at_once = widths[index].saturating_mul(action.parallel());
        if action.parallel() > 1 && at_once > MOST_AT_ONCE {
            note(".parallel", format!("with the steps around it, {at_once} would run at once; {MOST_AT_ONCE} may"));
        }
        let in_all = rounds[index].saturating_mul(action.rounds());
        if action.rounds() > 1 && in_all > MOST_ROUNDS {
            note(".max", format!("with the loops around it, it allows {in_all} rounds; {MOST_ROUNDS} may run"));
        }
        if matches!(action, Action::Idempotent(_)) && gathers[index] > 1 {
            let cause = "is inside a step with gather, whose retry would take the finished parts for duplicates and \
                lack their results; put it before that step";
            note("", cause.to_owned());
        }
    }
    problems
}
