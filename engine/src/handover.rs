//! How far a timer with no database has come. Each worker leaves this for the next, and the operator carries it over.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// As many as fit into the 4 KiB that Kubernetes keeps of a container's termination message.
const MOST_LISTED: usize = 90;

/// Later releases must read this as it is: an upgrade is a rollout too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    /// Every tick up to this time is done, or listed as unfinished.
    pub ticked_until: Timestamp,
    /// Oldest first.
    pub unfinished: Vec<Unfinished>,
}

/// A tick, its failed attempts, and when the next is due. Times are milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unfinished(pub i64, pub u32, pub i64);

impl Handover {
    pub fn at(ticked_until: Timestamp) -> Self {
        Self { ticked_until, unfinished: Vec::new() }
    }

    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// Ticks that do not fit count as not yet started, so that they are made up.
    pub fn text(&self) -> String {
        let first_left_out = self.unfinished.get(MOST_LISTED);
        let before = first_left_out.and_then(|Unfinished(tick, ..)| Timestamp::from_millisecond(tick - 1).ok());
        let unfinished = self.unfinished.iter().take(MOST_LISTED).copied().collect();
        let listed = Self { ticked_until: before.unwrap_or(self.ticked_until), unfinished };
        serde_json::to_string(&listed).expect("it is times and numbers")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_is_read() {
        let read = Handover::parse(r#"{"tickedUntil":"1970-01-01T00:00:09Z","unfinished":[[8000,2,9500]]}  "#).unwrap();
        assert_eq!((read.ticked_until.as_second(), read.unfinished), (9, vec![Unfinished(8000, 2, 9500)]));
    }

    #[test]
    fn a_long_list_fits_and_leaves_the_rest_to_be_made_up() {
        let now = Timestamp::now().as_millisecond();
        let unfinished: Vec<_> = (now..now + 1000).map(|tick| Unfinished(tick, u32::MAX, now)).collect();
        let text = Handover { ticked_until: Timestamp::MAX, unfinished: unfinished.clone() }.text();
        let read = Handover::parse(&text).unwrap();
        assert!(text.len() <= 4096);
        assert_eq!(read.unfinished, unfinished[..MOST_LISTED]);
        assert_eq!(read.ticked_until.as_millisecond(), unfinished[MOST_LISTED - 1].0);
    }
}
