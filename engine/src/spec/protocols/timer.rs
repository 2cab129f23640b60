//! Timers, and when they tick.

use croner::Cron;
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    message::Message,
    problem::Problem,
    spec::{Channel, Context, Duration, SourceMode, SourceSpec, UsedQueues, schema::exactly_one},
};

const SHORTEST_MILLIS: i64 = 100;
/// Outlasts a rollout, and keeps a flow that was suspended for a week from running a week's ticks.
const CATCH_UP: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(transform = exactly_one(&["timeZone"]))]
pub struct TimerSource {
    /// Tick at each multiple of this by the clock: 15m is at :00, :15, :30 and :45.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Duration>,
    /// Minute, hour, day, month and weekday, with seconds before them if there are six.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255))]
    pub cron: Option<String>,
    /// Tick once when the flow is created, and once after each edit of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub once: Option<bool>,
    /// The zone of cron, such as Europe/Berlin. Default UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
}

pub struct Schedule {
    rule: Rule,
    zone: TimeZone,
}

enum Rule {
    Millis(i64),
    Cron(Box<Cron>),
    /// Its one tick follows from the flow, and not from the clock.
    Once,
}

impl TimerSource {
    pub fn schedule(&self) -> Result<Schedule, Problem> {
        let problem = |field: &str, cause: String| Problem::new(field, cause);
        let rule = match (&self.cron, self.interval.unwrap_or_default().0.as_millis() as i64) {
            (Some(cron), _) => {
                Rule::Cron(Box::new(cron.parse().map_err(|error| problem("cron", format!("is not valid: {error}")))?))
            }
            (None, _) if self.time_zone.is_some() => return Err(problem("timeZone", "needs cron".to_owned())),
            (None, _) if self.once == Some(true) => return Ok(Schedule { rule: Rule::Once, zone: TimeZone::UTC }),
            (None, _) if self.once.is_some() => return Err(problem("once", "must be true, or left out".to_owned())),
            (None, millis @ SHORTEST_MILLIS..) => Rule::Millis(millis),
            (None, _) => return Err(problem("interval", format!("must be at least {SHORTEST_MILLIS}ms"))),
        };
        let zone = self.time_zone.as_ref().map_or(Ok(TimeZone::UTC), |name| {
            TimeZone::get(name).map_err(|_| problem("timeZone", format!("{name} is not a zone like Europe/Berlin")))
        })?;
        let schedule = Schedule { rule, zone };
        schedule.after(Timestamp::now()).ok_or_else(|| problem("cron", "names no time in the future".to_owned()))?;
        Ok(schedule)
    }
}

impl Schedule {
    pub fn is_once(&self) -> bool {
        matches!(self.rule, Rule::Once)
    }

    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        match &self.rule {
            Rule::Millis(step) => Timestamp::from_millisecond((time.as_millisecond() / step + 1) * step).ok(),
            Rule::Once => None,
            Rule::Cron(cron) => Some(cron.find_next_occurrence(&self.second(time)?, false).ok()?.timestamp()),
        }
    }

    /// The tick to run after `last`. Of those that were missed, the recent ones count, and the latest however old.
    pub fn following(&self, last: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let latest = self.at_or_before(now).unwrap_or(now) - SignedDuration::from_millis(1);
        self.after(last.max(latest.min(now - CATCH_UP)))
    }

    /// The same on every worker, and after every restart.
    pub fn message(&self, flow: &str, tick: Timestamp) -> Message {
        let mut message = Message::new("");
        message.set_header("JMSMessageID", format!("{flow}@{tick}")).expect("any text makes an ID");
        message.set_application_header("TickTime", tick.display_with_offset(self.zone.to_offset(tick)).to_string());
        message
    }

    fn at_or_before(&self, time: Timestamp) -> Option<Timestamp> {
        match &self.rule {
            Rule::Millis(step) => Timestamp::from_millisecond(time.as_millisecond() / step * step).ok(),
            Rule::Once => None,
            Rule::Cron(cron) => Some(cron.find_previous_occurrence(&self.second(time)?, true).ok()?.timestamp()),
        }
    }

    fn second(&self, time: Timestamp) -> Option<jiff::ZonedDateTime> {
        Some(Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}

impl SourceSpec for TimerSource {
    fn mode(&self) -> SourceMode {
        SourceMode::Pulled
    }

    fn keeps_state(&self) -> bool {
        true
    }

    fn problems(&self, _: Context<'_>) -> Vec<Problem> {
        Vec::from_iter(self.schedule().err())
    }

    fn channel(&self) -> Option<Channel<'_>> {
        None
    }

    fn queues(&self, _: Context<'_>) -> Option<UsedQueues> {
        None
    }

    fn cannot_order(&self) -> Option<&'static str> {
        Some("a failed tick does not hold back later ones; to keep ticks from overlapping, set concurrency: 1")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The first ticks after `last`, for a worker that starts at `now`.
    fn ticks(spec: Value, last: &str, now: &str) -> Vec<String> {
        let schedule = serde_json::from_value::<TimerSource>(spec).unwrap().schedule().unwrap();
        let following = |last: &Timestamp| schedule.following(*last, now.parse().unwrap());
        std::iter::successors(last.parse().ok(), following).skip(1).take(3).map(|tick| tick.to_string()).collect()
    }

    #[test]
    fn a_daily_time_ticks_once_when_the_clocks_change() {
        let nightly = || json!({"cron": "30 2 * * *", "timeZone": "Europe/Berlin"});
        let spring = ticks(nightly(), "2027-03-27T00:00:00Z", "2027-03-27T00:00:00Z");
        assert_eq!(spring, ["2027-03-27T01:30:00Z", "2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]);
        let autumn = ticks(nightly(), "2027-10-30T00:00:00Z", "2027-10-30T00:00:00Z");
        assert_eq!(autumn, ["2027-10-30T00:30:00Z", "2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]);
    }

    #[test]
    fn after_a_long_stop_only_recent_ticks_and_the_latest_are_made_up() {
        let (last, now) = ("2027-01-01T00:00:00Z", "2027-01-09T12:00:30.5Z");
        assert_eq!(ticks(json!({"interval": "1m"}), last, now)[0], "2027-01-09T11:56:00Z");
        assert_eq!(
            ticks(json!({"cron": "0 6 * * *"}), last, now)[..2],
            ["2027-01-09T06:00:00Z", "2027-01-10T06:00:00Z"]
        );
    }
}
