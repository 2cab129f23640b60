//! Tests on text that a flow's author wrote: values in `${ }`, and wildcards.

/// The words that may follow `{%`.
pub const TAGS: [&str; 7] = ["for", "endfor", "if", "elif", "else", "endif", "set"];

/// Whether the text holds a `${ }` or a tag, and so may differ from message to message.
pub fn is_computed(text: &str) -> bool {
    text.contains("${") || find_tag(text).is_some()
}

/// Where the first `{%` stands that begins a tag: before a tag's word, or before a space and any word. Any other is
/// text, as in the URL `?q={%22a%22:1}` or the pattern `{%d}`.
pub fn find_tag(text: &str) -> Option<usize> {
    text.match_indices("{%").map(|(at, _)| at).find(|at| {
        let inside = text[at + 2..].trim_start_matches('-');
        let word = inside.trim_start().split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
        TAGS.contains(&word) || inside.starts_with(char::is_whitespace) && word.starts_with(char::is_alphabetic)
    })
}

/// `*` stands for any text and `?` for one character. Letter case does not matter.
pub fn fits_pattern(pattern: &str, text: &str) -> bool {
    let [pattern, text] = [pattern, text].map(|it| it.to_lowercase().chars().collect::<Vec<_>>());
    fits(&pattern, &text, '*', Some('?'))
}

/// `*` stands for any text, and all else for itself.
pub fn fits_stars(pattern: &str, text: &str) -> bool {
    fits(pattern.as_bytes(), text.as_bytes(), b'*', None)
}

fn fits<T: Copy + PartialEq>(pattern: &[T], text: &[T], any_text: T, any_one: Option<T>) -> bool {
    // Only the last star ever needs to take more, which keeps this from being exponential.
    let (mut in_pattern, mut in_text, mut star) = (0, 0, None);
    while in_text < text.len() {
        match (pattern.get(in_pattern).copied(), star) {
            (Some(wanted), _) if wanted == any_text => {
                in_pattern += 1;
                star = Some((in_pattern, in_text));
            }
            (Some(wanted), _) if Some(wanted) == any_one || wanted == text[in_text] => {
                (in_pattern, in_text) = (in_pattern + 1, in_text + 1);
            }
            (_, Some((after, taken))) => (in_pattern, in_text, star) = (after, taken + 1, Some((after, taken + 1))),
            (_, None) => return false,
        }
    }
    pattern[in_pattern..].iter().all(|rest| *rest == any_text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pattern_knows_question_marks_and_ignores_case() {
        assert!(fits_pattern("A?*.csv", "aü.b.CSV") && !fits_pattern("a?c", "ac"));
        assert!(fits_stars("x-*-id", "x-a-id-id") && fits_stars("a?*", "a?") && fits_stars("*", ""));
        assert!(!fits_stars("a?*", "ab") && !fits_stars("X*", "x") && !fits_stars("ab*ba", "aba"));
    }
}
