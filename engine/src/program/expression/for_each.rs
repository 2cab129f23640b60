//! The loop behind `{% for %}` and `$each`.

use std::sync::Arc;

use minijinja::{
    Value,
    value::{Enumerator, Object},
};

use super::{Expression, Frame, Scope, check_variable_name};
use crate::{failure::Failure, program::data};

pub(super) const ROUND_FIELDS: [&str; 5] = ["index", "index0", "first", "last", "length"];

#[derive(Default)]
pub struct ForEach {
    over: Expression,
    /// Items for which it does not hold are no rounds.
    condition: Option<Expression>,
    /// The position of the first variable. `loop` follows the last.
    position: usize,
    /// More than one takes each item apart.
    variables: usize,
}

impl ForEach {
    /// Adds the variables and `loop` to the scope. The caller takes them out where the loop ends.
    pub fn compile(names: &[&str], over: &str, condition: Option<&str>, scope: &mut Scope) -> Result<Self, String> {
        let (over, position) = (Expression::compile(over, scope), scope.locals.len());
        scope.locals_read_response |= over.as_ref().is_ok_and(|over| over.reads.response);
        scope.locals.extend(names.iter().map(|name| (*name).to_owned()));
        let condition = condition.map(|condition| Expression::compile(condition, scope)).transpose();
        scope.locals.push("loop".to_owned());
        names.iter().try_for_each(|name| check_variable_name(name))?;
        Ok(Self { over: over?, condition: condition?, position, variables: names.len() })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        [&self.over].into_iter().chain(&self.condition)
    }

    /// Gives the number of rounds. A failure names its item, counted from 1.
    pub fn run<'a>(
        &self,
        frame: &mut Frame<'a>,
        mut round: impl FnMut(&mut Frame<'a>) -> Result<(), Failure>,
    ) -> Result<usize, Failure> {
        let at = |number: usize| {
            move |mut failure: Failure| {
                failure.message += &format!(", at item {number} of {}", self.over.source());
                failure
            }
        };
        let mut items = Vec::new();
        for (number, item) in (1..).zip(self.over.items_in(frame, "a loop")?) {
            frame.count_round()?;
            if self.admits(&item, frame).map_err(at(number))? {
                items.push((number, item));
            }
        }
        let length = items.len();
        for (index, (number, item)) in items.into_iter().enumerate() {
            self.bind(item, frame).map_err(at(number))?;
            frame.set(self.position + self.variables, Value::from_object(Round { index, length }));
            round(frame).map_err(at(number))?;
        }
        frame.forget_from(self.position);
        Ok(length)
    }

    fn admits(&self, item: &Value, frame: &mut Frame<'_>) -> Result<bool, Failure> {
        let Some(condition) = &self.condition else { return Ok(true) };
        self.bind(item.clone(), frame)?;
        condition.holds_in(frame)
    }

    fn bind(&self, item: Value, frame: &mut Frame<'_>) -> Result<(), Failure> {
        frame.forget_from(self.position);
        if self.variables == 1 {
            frame.set(self.position, item);
            return Ok(());
        }
        let parts: Vec<Value> = data::items(&item).into_iter().flatten().take(self.variables + 1).collect();
        if parts.len() != self.variables {
            return Err(self.over.failed(&format!("an item is not a list of {} values", self.variables)));
        }
        (self.position..).zip(parts).for_each(|(position, part)| frame.set(position, part));
        Ok(())
    }
}

/// The variable `loop`.
#[derive(Debug)]
struct Round {
    index: usize,
    length: usize,
}

impl Object for Round {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(match key.as_str()? {
            "index" => (self.index + 1).into(),
            "index0" => self.index.into(),
            "first" => (self.index == 0).into(),
            "last" => (self.index + 1 == self.length).into(),
            "length" => self.length.into(),
            _ => return None,
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&ROUND_FIELDS)
    }
}
