//! Finds a null that an expression turns into text, where it no longer shows.

use super::{Expression, Frame, Node, Operator, operators::holds};
use crate::program::data::xml::Nodes;

impl Expression {
    /// As `json.id | upper` and `'order-' ~ json.id` do when the ID is null.
    pub(in crate::program) fn hides_null(&self, frame: &Frame<'_>) -> bool {
        // A plain lookup shows its null, and need not be worked out twice.
        let is_lookup = matches!(
            self.root.unnamed(),
            Node::Member(..) | Node::Header(..) | Node::Property(_) | Node::View(..) | Node::Local(_)
        );
        !is_lookup && self.root.is_made_of_null(frame)
    }
}

impl Node {
    /// Follows the values that make up the result, and not those that only choose between them.
    fn is_made_of_null(&self, frame: &Frame<'_>) -> bool {
        let null = |node: &Self| node.is_made_of_null(frame);
        let is_met = |node: &Self| node.value(frame).is_ok_and(|value| holds(&value));
        match self.unnamed() {
            Self::Binary(Operator::Join, sides) => sides.iter().any(null),
            Self::List(items) => items.iter().any(null),
            Self::Slice(parts) => null(&parts[0]),
            Self::Choice(parts) => null(&parts[if is_met(&parts[0]) { 1 } else { 2 }]),
            Self::Or(sides) => null(&sides[usize::from(!is_met(&sides[0]))]),
            // These are how a flow says what becomes of a null.
            Self::Filter("select" | "reject", _) => false,
            Self::Filter("default" | "d", arguments) if arguments.len() > 2 => false,
            Self::Filter("format", arguments) => arguments.iter().any(|(_, node)| null(node)),
            Self::Filter(_, arguments) => null(&arguments[0].1),
            other => other.value(frame).is_ok_and(|value| {
                value.is_none() || Nodes::of(&value).is_some_and(|nodes| nodes.count() == 1 && nodes.is_nil())
            }),
        }
    }
}
