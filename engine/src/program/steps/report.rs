//! `log` and `fail`.

use super::Pure;
use crate::{
    failure::{Failure, FailureKind},
    program::{Compiler, Escape, Exchange, Template},
    spec::{FailStep, LogLevel, LogStep},
};

pub struct Log {
    flow: String,
    message: Template,
    level: LogLevel,
}

impl Log {
    pub fn compile(spec: &LogStep, compiler: &mut Compiler<'_>) -> Self {
        // As in a header, a value cannot start a line of its own.
        let message = compiler.template("log.message", spec.message.trim(), Escape::Header);
        Self { flow: compiler.plan.name.clone(), message, level: spec.level.unwrap_or(LogLevel::Info) }
    }
}

impl Pure for Log {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        let (flow, text, message_id) = (&self.flow, self.message.render(exchange)?, exchange.message.id());
        match self.level {
            LogLevel::Debug => tracing::debug!(flow, message_id, "{text}"),
            LogLevel::Info => tracing::info!(flow, message_id, "{text}"),
            LogLevel::Warning => tracing::warn!(flow, message_id, "{text}"),
            LogLevel::Error => tracing::error!(flow, message_id, "{text}"),
        }
        exchange.trace_line(&text);
        Ok(())
    }
}

pub struct Fail {
    message: Template,
    kind: FailureKind,
    /// With no message of its own, it passes on the failure that a `catch` took over.
    is_bare: bool,
}

impl Fail {
    pub fn compile(spec: &FailStep, compiler: &mut Compiler<'_>) -> Self {
        let message = spec.message.as_deref().unwrap_or("the flow reached a fail step");
        let kind = if spec.permanent { FailureKind::Permanent } else { FailureKind::Ordinary };
        Self {
            message: compiler.template("fail.message", message, Escape::Plain),
            kind,
            is_bare: spec.message.is_none(),
        }
    }
}

impl Pure for Fail {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        Err(match exchange.caught().filter(|_| self.is_bare).cloned() {
            Some(caught) if self.kind == FailureKind::Permanent => Failure { kind: self.kind, ..caught },
            Some(caught) => caught,
            None => exchange.quoting_answer(Failure::new(self.kind, self.message.render(exchange)?)),
        })
    }
}
