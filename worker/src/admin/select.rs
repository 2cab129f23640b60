//! Which messages a job is about.

use super::{
    Entry, Handle, Selection, Why,
    mask::{gist, mask},
};

impl Selection {
    /// Must come before [`Self::admits`].
    pub(super) fn normalize(&mut self) {
        self.error = self.error.as_deref().map(str::to_lowercase);
        self.cause = self.cause.as_ref().map(Why::masked);
    }

    /// Tests all but the business key, which takes the message itself.
    pub(super) fn admits(&self, entry: &Entry, handle: Handle) -> bool {
        let time = entry.failed_at.or(entry.waiting_since).or(entry.written);
        (self.ids.is_empty() || self.ids.contains(&entry.id) || self.ids.contains(&handle.to_string()))
            && self.among.as_ref().is_none_or(|among| among.contains(&handle))
            && self.error.as_ref().is_none_or(|part| has_in_error(entry, part))
            && self.step.as_ref().is_none_or(|step| *step == entry.step)
            && self.since.is_none_or(|since| time.is_some_and(|time| time >= since))
            && self.until.is_none_or(|until| time.is_some_and(|time| time < until))
            && self.cause.as_ref().is_none_or(|why| *why == Why::of(entry).masked())
    }

    pub(super) fn admits_keys(&self, entry: &Entry) -> bool {
        let is_id = |text: &String| *text == entry.id || *text == entry.handle.to_string();
        let is_key = |text: &String| {
            let named = text.split_once('=');
            entry.keys.iter().any(|(name, value)| value == text || named == Some((name, value)))
        };
        self.key.as_ref().is_none_or(is_key) && self.search.as_ref().is_none_or(|text| is_id(text) || is_key(text))
    }

    pub(super) fn needs_keys(&self) -> bool {
        self.key.is_some() || self.search.is_some()
    }

    /// Whether it names each message that it wants, by ID or handle.
    pub fn is_exact(&self) -> bool {
        self.among.is_some() || !self.ids.is_empty()
    }

    /// Whether it chooses by anything but time and number.
    pub(crate) fn names_messages(&self) -> bool {
        !self.ids.is_empty() || self.error.is_some() || self.step.is_some() || self.cause.is_some() || self.needs_keys()
    }

    /// For a source that can look messages up by ID. Empty if it must go through all.
    pub(crate) fn only_ids(&self) -> Vec<String> {
        let has_handles = self.ids.iter().any(|id| id.parse::<Handle>().is_ok());
        self.ids.iter().filter(|_| !has_handles).cloned().collect()
    }
}

/// `part` is in lower case, and may have been copied from a group.
fn has_in_error(entry: &Entry, part: &str) -> bool {
    let has = |text: &str| text.to_lowercase().contains(part);
    has(&entry.error) || has(&entry.answer) || has(&mask(&entry.error)) || has(&gist(&entry.answer))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn a_message_with_no_time_meets_no_condition_on_time() {
        let since = Selection { since: Some(Timestamp::UNIX_EPOCH), ..Selection::default() };
        assert!(!since.admits(&Entry::default(), Handle::default()));
        assert!(since.admits(&Entry { failed_at: Some(Timestamp::MAX), ..Entry::default() }, Handle::default()));
    }
}
