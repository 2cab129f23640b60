//! What a template looks like before any message comes.

use super::{Piece, Template};
use crate::program::{Escape, Expression, data::json};

impl Template {
    /// The text with `filler` for each value, the first branch of each `if`, and one round of each loop.
    pub fn sample(&self, filler: &str) -> String {
        self.sample_with(0, &|_| filler)
    }

    /// Like [`Self::sample`], and then with the second branch of each block, and so on.
    pub fn samples(&self, filler: &str) -> impl Iterator<Item = String> {
        (0..most_branches(&self.pieces)).map(move |branch| self.sample_with(branch, &|_| filler))
    }

    fn sample_with<'a>(&self, branch: usize, filler: &dyn Fn(&Expression) -> &'a str) -> String {
        let mut out = String::new();
        write(&self.pieces, branch, filler, &mut out);
        out
    }

    /// What the text around the values is written as.
    pub(super) fn format(&self) -> Result<Escape, String> {
        let format = |(branch, sample): (usize, String)| {
            let sample = sample.trim();
            let encloses = |open, close| sample.starts_with(open) && sample.ends_with(close);
            let is_quoted = (encloses('{', '}') || encloses('[', ']')) && sample.contains('"');
            if is_quoted && self.is_json(sample, branch) || encloses('[', ']') && self.is_bare_list(sample) {
                Some(Escape::Json)
            } else {
                (encloses('<', '>') && (sample.contains("</") || sample.contains("/>"))).then_some(Escape::Xml)
            }
        };
        let mut formats = self.samples("1").enumerate().filter_map(format);
        let first = formats.next().unwrap_or(Escape::Plain);
        if formats.any(|other| other != first) {
            let cause = "is JSON for some messages and XML for others, and its values can be escaped for only one";
            return Err(format!("{cause}; use two steps, each with a when"));
        }
        Ok(first)
    }

    /// A loop that writes only values and commas.
    fn is_bare_list(&self, sample: &str) -> bool {
        self.pieces.iter().any(|piece| matches!(piece, Piece::For(..)))
            && sample.contains(',')
            && sample.chars().all(|letter| "[1,]".contains(letter) || letter.is_whitespace())
    }

    /// Tells JSON from a line such as `[${ level }] "${ text }" [${ id }]`.
    fn is_json(&self, sample: &str, branch: usize) -> bool {
        // An object counts even if it does not parse, as with one on each line, so that its values stay escaped.
        let first = sample.trim_start_matches(|c: char| c == '[' || c.is_whitespace());
        let object = first.strip_prefix('{').map(str::trim_start);
        let starts_with_key = object.is_some_and(|it| it.starts_with('"') || it.starts_with("1:"));
        // Blocks decide where a list's commas go, so no sample need parse.
        let is_list = self.has_tags() && sample.starts_with('[') && first.starts_with(['"', ',']);
        let filler = |value: &Expression| if value.last_filter() == Some("safe") { "" } else { "1" };
        starts_with_key || is_list || json::is_valid(sample) || json::is_valid(&self.sample_with(branch, &filler))
    }
}

fn write<'a>(pieces: &[Piece], branch: usize, filler: &dyn Fn(&Expression) -> &'a str, out: &mut String) {
    for piece in pieces {
        match piece {
            Piece::Text(text) => out.push_str(text),
            Piece::Value(expression, _) => out.push_str(filler(expression)),
            Piece::Set(..) => {}
            Piece::If(branches, otherwise) => {
                write(branches.get(branch).map_or(otherwise, |(_, pieces)| pieces), branch, filler, out);
            }
            Piece::For(_, round, otherwise) => {
                let is_last = branch >= most_branches(round) && !otherwise.is_empty();
                write(if is_last { otherwise } else { round }, branch, filler, out);
            }
        }
    }
}

fn most_branches(pieces: &[Piece]) -> usize {
    let of = |piece: &Piece| match piece {
        Piece::If(branches, otherwise) => {
            let inner = branches.iter().map(|(_, pieces)| pieces).chain([otherwise]);
            inner.map(|pieces| most_branches(pieces)).fold(branches.len() + 1, usize::max)
        }
        Piece::For(_, round, otherwise) => most_branches(round) + usize::from(!otherwise.is_empty()),
        _ => 1,
    };
    pieces.iter().map(of).max().unwrap_or(1)
}
