//! The arguments that choose messages, and that consent to changing them.

use jiff::Timestamp;
use weir_worker::admin::{Action, Job, Selection};

use super::{Misuse, moment};

// Which messages. They must meet every condition.
#[derive(clap::Args)]
pub struct Which {
    /// Message IDs, each of which selects all that have it, or handles, each of which selects one
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Those with this business key of messageLog.keys: NAME=VALUE, or a value of any key
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// Those whose error, or whose back end's answer, has this text, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    error: Option<String>,
    /// Those that failed in this step
    #[arg(long)]
    step: Option<String>,
    /// Those that failed since then: 30m, 2d, or a time
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Those that failed before then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
    /// Every one
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Only the first so many
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Those that another flow has left in this flow's queues, such as one that it has replaced
    #[arg(long, value_name = "FLOW")]
    of_flow: Option<String>,
    /// Go on although the broker counts looking as a delivery, and may drop a message after many
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct OfFlow<Rest: clap::Args> {
    /// The flow's name
    pub flow: String,
    #[command(flatten)]
    pub rest: Rest,
}

#[derive(clap::Args)]
pub struct Listing {
    #[command(flatten)]
    pub which: Which,
    /// Print only how many failed with each error
    #[arg(long, visible_alias = "group")]
    pub by_error: bool,
    /// Only this page, of 100 or of --limit
    #[arg(long, value_name = "N", conflicts_with = "by_error", value_parser = clap::value_parser!(u64).range(1..))]
    pub page: Option<u64>,
}

#[derive(clap::Args)]
pub struct Change {
    #[command(flatten)]
    pub which: Which,
    /// Change no more than this many each second
    #[arg(long, value_name = "PER_SECOND", value_parser = rate)]
    pub rate: Option<f64>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    /// Say what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.01..1e9).contains(rate)).ok_or("write a number, 0.01 or more")
}

impl Which {
    pub fn has_condition(&self) -> bool {
        let texts = !self.ids.is_empty() || self.error.is_some() || self.step.is_some() || self.key.is_some();
        texts || self.since.or(self.until).is_some() || self.limit.is_some()
    }

    /// For what must not take all messages just because nothing was said.
    pub fn explicit(self) -> Result<Self, Misuse> {
        let unsaid = Misuse("say which messages: IDs, a filter such as --error or --since, or --all");
        if self.all || self.has_condition() { Ok(self) } else { Err(unsaid) }
    }

    pub fn job(self, action: Action) -> Job {
        let Self { ids, key, error, step, since, until, limit, of_flow, force, .. } = self;
        let ids = ids.into_iter().collect();
        let select = Selection { ids, key, error, step, since, until, limit, of_flow, ..Selection::default() };
        Job { action, select, force, ..Job::default() }
    }
}
