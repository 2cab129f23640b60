//! The back end's own words on a failure, as they are kept with a message that waits or is dead.
//!
//! They may quote the message, so they never go into a status, a log, a metric or a trace.

use std::{
    ops::Range,
    sync::{Arc, LazyLock},
};

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::bytes::{Regex, RegexBuilder};

use crate::{failure::Failure, message::Message, program::data};

pub const LONGEST: usize = 4096;
/// A credential that begins in what is kept may end this far behind it.
const OVERHANG: usize = 16 << 10;
pub const HIDDEN: &str = "[hidden]";
/// A shorter login is hidden only as a whole word, or the user `erp` would maim "interpret".
const UNMISTAKABLE: usize = 8;
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// How the names of credentials end.
const NAME: &str = "(?:pass(?:word|wd|wort|phrase|code)|pwd|secret|token|(?:api|access|private|secret|subscription)[ _-]?key\
    |authorization|cookie|credentials?|session[_-]?id|signature|assertion)";

/// The groups of each are credentials.
static CREDENTIALS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let assigned = format!(r#"{NAME}(?:\\?["']|&quot;)?[ \t]*[:=]\s*\[?\s*"#);
    let patterns = [
        format!(r#"{assigned}(?:"((?:[^"\\]|\\.)*)|'([^']*)|\\"(.*?)\\"|&quot;(.*?)&quot;)"#),
        format!(r#"{assigned}(?:(?:Bearer|Basic) )?([^\s&,;"'<\\\[{{}}][^\s&,;"'<}}]*)"#),
        format!(r"<[\w:.-]*{NAME}(?:\s[^>]*[^/>])?\s*>\s*(?:<!\[CDATA\[((?s).*?)\]\]>|([^<]+))"),
        r#"(?:authorization|cookie):[ \t]*([^\r\n"<]+)"#.to_owned(),
        // A capital or a digit inside tells a token from "Basic authentication".
        r"\b(?:Bearer|Basic) +([\w.~+/-]{2,}(?-i:[0-9A-Z])[\w.~+/=-]{4,})".to_owned(),
        r"(?-i)\b(eyJ[\w-]{4,}\.[\w.-]{4,}|AKIA[0-9A-Z]{16}|(?:gh[pousr]_|[sr]k_(?:live|test)_|xox[abp]-)[\w-]{10,})"
            .to_owned(),
        r"://([^/\s:@]*:[^/\s@]+)@".to_owned(),
        r"PRIVATE KEY-----([^-]+)".to_owned(),
    ];
    patterns.iter().map(|pattern| compile(pattern)).collect()
});

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).case_insensitive(true).build().expect("the pattern is fixed")
}

/// Whether a header or a field of this name holds a credential.
pub fn names_credential(name: &str) -> bool {
    static ENDING: LazyLock<Regex> = LazyLock::new(|| compile(&format!("{NAME}$")));
    ENDING.is_match(name.as_bytes())
}

/// The start of the answer, without `logins` and whatever else looks like a credential. Empty if there was none.
pub fn kept(failure: &Failure, logins: impl FnOnce() -> Vec<String>) -> String {
    let text = match (&failure.words, &failure.response) {
        (Some(words), _) => words.clone(),
        (None, Some(response)) => text_of(&response.message),
        (None, None) => return String::new(),
    };
    let text = text.trim();
    if text.is_empty() { String::new() } else { without_credentials(text, &logins()) }
}

fn text_of(message: &Message) -> Arc<str> {
    data::decode(message, None).unwrap_or_else(|_| match data::lossy_text(message) {
        text if text.contains('\0') => format!("({} bytes that are not text)", message.body().len()).into(),
        text => text,
    })
}

/// Its first [`LONGEST`] bytes.
pub fn without_credentials(text: &str, logins: &[String]) -> String {
    let text = &text[..text.floor_char_boundary(LONGEST + OVERHANG)];
    let shaped = CREDENTIALS.iter().flat_map(|pattern| pattern.captures_iter(text.as_bytes()));
    let mut hidden: Vec<Range<usize>> =
        shaped.filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.range())).collect();
    for spelling in logins.iter().filter(|login| !login.is_empty()).flat_map(|login| spellings(login)) {
        let found = text.match_indices(&spelling).map(|(at, _)| at..at + spelling.len());
        hidden.extend(found.filter(|range| range.len() >= UNMISTAKABLE || is_word(text, range)));
    }
    hidden.retain(|range| !range.is_empty());
    hidden.sort_by_key(|range| range.start);

    let (mut shown, mut at, end) = (String::new(), 0, text.floor_char_boundary(LONGEST));
    for range in hidden.into_iter().take_while(|range| range.start < end) {
        if range.start > at || at == 0 {
            shown.extend([&text[at..text.floor_char_boundary(range.start)], HIDDEN]);
        }
        at = at.max(text.ceil_char_boundary(range.end));
    }
    shown.push_str(&text[at.min(end)..end]);
    shown.truncate(shown.floor_char_boundary(LONGEST));
    shown.replace("\r\n", "\n").replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), " ")
}

/// As it is, and as JSON, XML, a URL or base64 would have it.
fn spellings(login: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(login).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let unit = |unit: u16| if unit < 0x80 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
    let xml = login.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let url = utf8_percent_encode(login, IN_URL).to_string();
    let mut all = vec![
        login.to_owned(),
        json.to_owned(),
        json.encode_utf16().map(unit).collect(),
        json.replace('/', r"\/"),
        xml.replace('"', "&quot;"),
        xml,
        url.replace("%20", "+"),
        url,
        BASE64_STANDARD.encode(login),
        BASE64_STANDARD_NO_PAD.encode(login),
    ];
    all.sort();
    all.dedup();
    all
}

fn is_word(text: &str, range: &Range<usize>) -> bool {
    !text[..range.start].ends_with(char::is_alphanumeric) && !text[range.end..].starts_with(char::is_alphanumeric)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_part_of_a_login_is_kept_wherever_it_stands(before in 4060..4100_usize, around in "(token=|ä|\"|<pwd>| ){0,6}") {
            let text = format!("{}{around}QQQQQQQQQQQQ{around}", "x".repeat(before));
            let shown = without_credentials(&text, &["QQQQQQQQQQQQ".to_owned()]);
            prop_assert!(!shown.contains('Q') && shown.len() <= LONGEST && shown.starts_with("xxx"));
        }
    }
}
