//! One attempt at one message: the steps, the verdict, and the handlers that the verdict calls for.
//! Workers and `weir test` both go through here.

use crate::{
    call::Targets,
    failure::{Failure, FailureKind},
    message::Message,
    outage::Standing,
    program::{Ending, Exchange, Part, Program, data::Parsed},
    spec::PolicySpec,
    verdict::{Verdict, verdict},
};

pub struct Attempt<'a, T> {
    pub program: &'a Program,
    /// `None` for a synchronous source, which retries nothing.
    pub policy: Option<&'a PolicySpec>,
    pub targets: &'a T,
    /// From 1.
    pub number: u32,
    /// What is known of the body already.
    pub parsed: Parsed,
}

#[derive(Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    /// As the last step, or the last handler, left it.
    pub exchange: Exchange,
    /// Why the steps failed. With [`Verdict::Done`], a handler reached `stop`.
    pub failure: Option<Failure>,
    /// Why a handler failed in its turn.
    pub handler_failure: Option<Failure>,
    /// An `idempotent` step had seen the message before.
    pub duplicate: bool,
}

impl<T: Targets> Attempt<'_, T> {
    /// `standing` is asked how a failure counts if it is an outage.
    pub async fn run(&self, message: &Message, standing: impl FnOnce(&Failure) -> Standing) -> Outcome {
        let mut exchange = Exchange::knowing(message.clone(), self.number, self.parsed.clone());
        match self.program.run(Part::Steps, &mut exchange, self.targets).await {
            Ok(ending) => Outcome {
                verdict: Verdict::Done,
                exchange,
                failure: None,
                handler_failure: None,
                duplicate: ending == Ending::Duplicate,
            },
            // Boxed, so that the handlers' state does not make every message's future larger.
            Err(failure) => Box::pin(self.judge(message, exchange, failure, standing)).await,
        }
    }

    /// The verdict on a failure, and the handlers for it.
    pub async fn judge(
        &self,
        arrived: &Message,
        mut exchange: Exchange,
        failure: Failure,
        standing: impl FnOnce(&Failure) -> Standing,
    ) -> Outcome {
        let standing = if failure.kind == FailureKind::Outage { standing(&failure) } else { Standing::Counted };
        let mut verdict = self.policy.map_or(Verdict::Exhausted, |policy| {
            verdict(policy, &failure, self.number, standing != Standing::Counted, fastrand::f64())
        });
        let handlers: &[Part] = match (verdict, standing) {
            (Verdict::Pause, Standing::PauseBegins) => &[Part::OnPause],
            (Verdict::Pause | Verdict::Done, _) => &[],
            (Verdict::Retry { .. }, _) => &[Part::OnError],
            (Verdict::Exhausted, _) => &[Part::OnError, Part::OnExhausted],
        };
        let mut handler_failure = None;
        for &handler in handlers {
            exchange.rewind(arrived, &failure);
            match self.program.run(handler, &mut exchange, self.targets).await {
                Ok(Ending::Stopped) => {
                    verdict = Verdict::Done;
                    break;
                }
                Ok(Ending::Completed | Ending::Duplicate) => {}
                Err(failure) => handler_failure = Some(failure),
            }
        }
        Outcome { verdict, exchange, failure: Some(failure), handler_failure, duplicate: false }
    }
}
