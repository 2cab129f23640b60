//! Decides, before any message comes, how each value of a template is escaped.

use super::Piece;
use crate::program::{Escape, escape::EscapeContext};

pub struct Places {
    pub escape: Escape,
    /// Whether a value or a block has a say in a URL's scheme, host or port.
    pub chooses_host: bool,
}

impl Places {
    /// `before` is the text up to these pieces, with one letter for each value. They add their own.
    pub fn assign(&mut self, pieces: &mut [Piece], before: &mut String, in_block: bool) -> Result<(), String> {
        for piece in pieces {
            match piece {
                Piece::Text(text) => before.push_str(text),
                Piece::Set(..) => {}
                Piece::Value(expression, place) => {
                    let around = self.note_place(before);
                    if in_block && around == EscapeContext::UrlStart {
                        return Err("a value inside a block cannot begin a URL; write ${ a if b else c }".to_owned());
                    }
                    *place = self.escape.place(before, expression.last_filter());
                    // Markup cannot stand inside a tag, so there a node is its text.
                    let in_tag = matches!(around, EscapeContext::XmlAttribute | EscapeContext::XmlName);
                    if in_tag || !matches!(self.escape, Escape::Plain | Escape::Xml) {
                        expression.drop_safe();
                    }
                    before.push('x');
                }
                Piece::If(branches, otherwise) => {
                    self.join(
                        branches.iter_mut().map(|(_, pieces)| &mut pieces[..]).chain([&mut otherwise[..]]),
                        before,
                    )?;
                }
                // The empty way is there because a round must end where the next begins.
                Piece::For(_, round, otherwise) => {
                    self.join([&mut round[..], otherwise, &mut []].into_iter(), before)?
                }
            }
        }
        Ok(())
    }

    fn note_place(&mut self, before: &str) -> EscapeContext {
        let place = self.escape.place(before, None);
        self.chooses_host |= matches!(place, EscapeContext::UrlStart | EscapeContext::UrlHost);
        place
    }

    /// Every way through a block must end in the same kind of place, or what follows could not be escaped.
    fn join<'a>(&mut self, ways: impl Iterator<Item = &'a mut [Piece]>, before: &mut String) -> Result<(), String> {
        use EscapeContext::{UrlPath, UrlQuery};
        self.note_place(before);
        let mut joined: Option<(EscapeContext, String)> = None;
        for way in ways {
            let mut after = before.clone();
            self.assign(way, &mut after, true)?;
            match (joined.as_ref().map(|(place, _)| *place), self.escape.place(&after, None)) {
                // A path and a query are encoded alike, and the path has the stricter rules.
                (None, place) | (Some(UrlQuery), place @ UrlPath) => joined = Some((place, after)),
                (Some(UrlPath), UrlQuery) => {}
                (Some(earlier), place) if earlier == place => {}
                _ => {
                    return Err("a block opens or closes a quote, a tag or a URL's host only for some messages, \
                        so what follows cannot be escaped; put the whole of that inside the block, or outside"
                        .to_owned());
                }
            }
        }
        *before = joined.map(|(_, after)| after).unwrap_or_default();
        Ok(())
    }
}
