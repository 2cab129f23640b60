//! `weir trace`: the next attempts of this worker, step by step.

use anyhow::{Context, ensure};
use weir_engine::{
    answer::{HIDDEN, LONGEST, names_credential, without_credentials},
    program::trace::{Changes, Excerpt, Trace},
};

use super::{Answer, Output, TraceQuery, Traced};
use crate::Flow;

pub(super) async fn run(flow: &Flow, query: TraceQuery, who: &str, out: &Output) -> anyhow::Result<()> {
    let (name, worker) = (&flow.plan.name, &flow.settings.worker);
    ensure!(!flow.settings.idle, "{worker} takes no messages");
    let mut traces = flow.runner.tracers.subscribe(query.id, query.count);
    tracing::info!(flow = name, who, "a person traces messages");
    out.send(Answer::Tracing).await?;
    for _ in 0..query.count {
        let trace = out.unless_gone(flow.stop.run_until_cancelled(traces.recv())).await?.flatten();
        let mut trace = trace.with_context(|| format!("{worker} has stopped"))?;
        Credentials(flow.settings.secrets.logins()).hide_in(&mut trace);
        out.send(Answer::Trace(Traced { worker: worker.clone(), trace }.into())).await?;
    }
    Ok(())
}

/// The worker's own logins. A step may also have fetched a token, which is known by its name or its shape.
struct Credentials(Vec<String>);

impl Credentials {
    fn hide_in(&self, trace: &mut Trace) {
        self.hide_in_changes(&mut trace.arrived);
        for step in &mut trace.steps {
            self.hide_in_changes(&mut step.changes);
            step.lines.iter_mut().for_each(|line| self.hide_in_text(line));
            step.answer.iter_mut().for_each(|answer| self.hide_in_body(&mut answer.body));
        }
    }

    fn hide_in_changes(&self, changes: &mut Changes) {
        for (name, value) in changes.headers.iter_mut().chain(&mut changes.properties) {
            match value {
                Some(value) if names_credential(name) => *value = HIDDEN.to_owned(),
                Some(value) => self.hide_in_text(value),
                None => {}
            }
        }
        changes.body.iter_mut().for_each(|body| self.hide_in_body(body));
    }

    fn hide_in_body(&self, body: &mut Excerpt) {
        if let Some(text) = &mut body.text {
            body.cut |= text.len() > LONGEST;
            *text = without_credentials(text, &self.0);
        }
    }

    fn hide_in_text(&self, text: &mut String) {
        *text = without_credentials(text, &self.0) + if text.len() > LONGEST { "…" } else { "" };
    }
}
