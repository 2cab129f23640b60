//! An error without the parts that vary from message to message, so that like errors fall into one group.

/// Past this, answers differ in stack traces and request IDs.
const LONGEST_GIST: usize = 300;
const QUOTES: [(&str, &str); 7] =
    [("\\\"", "\\\""), ("\"", "\""), ("'", "'"), ("`", "`"), ("“", "”"), ("„", "“"), ("«", "»")];

/// Numbers, IDs and mail addresses become `N`, and quoted values `…`. An HTTP status and its host stay.
/// Masking a second time changes nothing.
pub fn mask(text: &str) -> String {
    let (mut masked, mut rest) = (String::new(), text);
    while let Some(next) = rest.chars().next() {
        let length = if let Some((open, length, close)) = quoted(rest).filter(|_| is_in_prose(&masked)) {
            masked.extend([open, "…", close]);
            length
        } else if let Some(length) = status_and_host(rest) {
            masked.push_str(&rest[..length]);
            length
        } else if next.is_ascii_alphanumeric() {
            let word = first_word(rest);
            masked.push_str(if word.contains(|it: char| it.is_ascii_digit() || it == '@') { "N" } else { word });
            word.len()
        } else {
            masked.push(next);
            next.len_utf8()
        };
        rest = &rest[length..];
    }
    masked
}

/// The start of a back end's answer, masked and on one line. Of XML and HTML, only the text.
pub fn gist(answer: &str) -> String {
    let between_tags = answer.split('<').map(|part| part.rsplit_once('>').map_or(part, |(_, text)| text));
    let text = between_tags.collect::<Vec<_>>().join(" ");
    let text = if answer.starts_with('<') && !answer.contains("<![CDATA[") && !text.trim().is_empty() {
        &text
    } else {
        answer
    };
    let mut gist = mask(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    gist.truncate(gist.floor_char_boundary(LONGEST_GIST));
    gist
}

/// The opening quote, the length and the closing quote of the quoted value at the start of `text`.
fn quoted(text: &str) -> Option<(&'static str, usize, &'static str)> {
    let (open, close) = QUOTES.into_iter().find(|(open, _)| text.starts_with(open))?;
    let inside = &text[open.len()..];
    // The apostrophe in O'Brien closes nothing.
    let mut ends = inside.match_indices(close).map(|(at, _)| at + close.len());
    let end = ends.find(|end| !inside[*end..].starts_with(char::is_alphanumeric))?;
    Some((open, open.len() + end, close))
}

/// Whether a quote after `before` is in a sentence. In JSON and XML, what is quoted is the error itself.
fn is_in_prose(before: &str) -> bool {
    let trimmed = before.trim_end();
    let after_value = trimmed.strip_suffix([':', ',']).and_then(|it| it.strip_suffix(['"', '\'']));
    (trimmed.len() < before.len() || before.ends_with('('))
        && !trimmed.is_empty()
        && !trimmed.ends_with(['{', '['])
        && after_value.is_none_or(|value| value.ends_with('…') && trimmed.ends_with(','))
}

/// The length of `HTTP 422` or `HTTP 422 from host` at the start of `text`.
fn status_and_host(text: &str) -> Option<usize> {
    let after = text.strip_prefix("HTTP ")?;
    let status = Some(first_word(after)).filter(|it| it.len() == 3 && it.bytes().all(|it| it.is_ascii_digit()))?;
    let rest = &after[status.len()..];
    let rest = rest.strip_prefix(" from ").map_or(rest, |host| host.trim_start_matches(|it: char| !it.is_whitespace()));
    Some(text.len() - rest.len())
}

/// Takes in the marks within a UUID, an amount or a mail address.
fn first_word(text: &str) -> &str {
    let bytes = text.as_bytes();
    let belongs = |at: usize| match (bytes[at], bytes.get(at + 1)) {
        (b'-' | b'_' | b'.' | b'@', Some(next)) => next.is_ascii_alphanumeric(),
        (b',', Some(next)) => next.is_ascii_digit() && at > 0 && bytes[at - 1].is_ascii_digit(),
        (byte, _) => byte.is_ascii_alphanumeric(),
    };
    &text[..(0..bytes.len()).find(|at| !belongs(*at)).unwrap_or(bytes.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_varies_is_masked() {
        for (text, masked) in [
            ("order 4711 needs approval.", "order N needs approval."),
            ("no item abcdefab-12ab-4cde-8fab-abcdefabcdef in PO-17", "no item N in N"),
            ("1,234.50 is over the limit of ann@example.com", "N is over the limit of N"),
            ("can't find 'O'Brien' or \"Acme GmbH\"", "can't find '…' or \"…\""),
            ("HTTP 422 from 10.0.0.7:8080 after 3 s", "HTTP 422 from 10.0.0.7:8080 after N s"),
            (r#"{"code": "HELD", "text": "name \"Acme\" has 5"}"#, r#"{"code": "HELD", "text": "name \"…\" has N"}"#),
            (r#"<error code="HELD">订单17</error>"#, r#"<error code="HELD">订单N</error>"#),
        ] {
            assert_eq!(mask(text), masked);
            assert_eq!(mask(masked), masked);
        }
    }

    #[test]
    fn the_gist_of_a_fault_is_its_text() {
        let fault = "<?xml version=\"1.0\"?>\n<s:Fault>\n  <code>Client</code><text>order 17 is late</text></s:Fault>";
        assert_eq!(gist(fault), "Client order N is late");
    }
}
