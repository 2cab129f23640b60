//! From MiniJinja's syntax tree to ours, refusing every name that does not exist.

use minijinja::machinery::{
    ast::{BinOpKind, CallArg, CompareOpKind, Expr, UnaryOpKind},
    parse_expr,
};

use super::{Arguments, Node, Operator, Reads, Scope, filters, patterns, predicates};
use crate::{
    problem::unknown,
    program::data::{
        date,
        number::{self, Number},
    },
};

/// Trees are built and evaluated by recursion, and a chain of operators is as deep as it is long.
const LONGEST: usize = 2000;
const DEEPEST: usize = 64;
const MOST_NODES: usize = 4000;

pub(super) type Parsed<T = Node> = Result<T, String>;

pub fn parse(source: &str, scope: &Scope) -> Parsed<(Node, Reads)> {
    if source.len() > LONGEST {
        return Err(format!("an expression may have {LONGEST} characters; use a script"));
    }
    let mut parser = Parser { source, scope, reads: Reads::default(), may_be_undefined: false, depth: 0, nodes: 0 };
    if let Some(node) = parser.hyphenated() {
        return Ok((Node::Named(source.into(), node?.into()), parser.reads));
    }
    let tree =
        parse_expr(source).map_err(|error| format!("{} in `{source}`", error.detail().unwrap_or("a mistake")))?;
    Ok((parser.node(&tree)?, parser.reads))
}

pub(super) struct Parser<'a> {
    pub source: &'a str,
    pub scope: &'a Scope,
    pub reads: Reads,
    /// Inside what `default` or `is defined` asks about.
    pub may_be_undefined: bool,
    depth: usize,
    nodes: usize,
}

impl Parser<'_> {
    fn node(&mut self, expr: &Expr<'_>) -> Parsed {
        (self.depth, self.nodes) = (self.depth + 1, self.nodes + 1);
        if self.depth > DEEPEST || self.nodes > MOST_NODES {
            return Err("the expression is too involved; cut it up with setProperties, or use a script".to_owned());
        }
        let node = self.lowered(expr);
        self.depth -= 1;
        node
    }

    fn lowered(&mut self, expr: &Expr<'_>) -> Parsed {
        let node = match expr {
            Expr::Const(constant) if constant.value.is_number() && !constant.value.is_integer() => {
                let written = Number::of(&self.text(expr).into());
                return Ok(Node::Constant(
                    written.map_or(number::from_literal(&constant.value.to_string()), Into::into),
                ));
            }
            Expr::Const(constant) if let Some(text) = constant.value.as_str() => {
                return Ok(Node::Constant(super::operators::quoted(text)));
            }
            Expr::Const(constant) => return Ok(Node::Constant(constant.value.clone())),
            Expr::Var(variable) => self.variable(variable.id)?,
            Expr::GetAttr(get) => {
                let of = self.node(&get.expr)?;
                self.member(of, Node::Constant(get.name.into()))?
            }
            Expr::GetItem(get) => {
                let (of, key) = (self.node(&get.expr)?, self.node(&get.subscript_expr)?);
                self.member(of, key)?
            }
            Expr::Slice(slice) if slice.step.is_some() => return Err("a slice takes no step".to_owned()),
            Expr::Slice(slice) => {
                Node::Slice([self.node(&slice.expr)?, self.or_null(&slice.start)?, self.or_null(&slice.stop)?].into())
            }
            Expr::UnaryOp(unary) => match unary.op {
                UnaryOpKind::Not => Node::Not(self.node(&unary.expr)?.into()),
                UnaryOpKind::Neg => {
                    Node::Binary(Operator::Subtract, [Node::Constant(0.into()), self.node(&unary.expr)?].into())
                }
            },
            Expr::BinOp(binary) => combine(binary.op, self.node(&binary.left)?, self.node(&binary.right)?),
            Expr::Compare(chain) => {
                let (mut all, mut left) = (Node::Constant(true.into()), &chain.expr);
                for link in &chain.ops {
                    all = Node::And([all, compare(link.op, self.node(left)?, self.node(&link.expr)?)].into());
                    left = &link.expr;
                }
                all
            }
            Expr::IfExpr(choice) => {
                let (test, then) = (self.node(&choice.test_expr)?, self.node(&choice.true_expr)?);
                Node::Choice([test, then, self.or_null(&choice.false_expr)?].into())
            }
            Expr::Filter(filter) if filter.name == "format" && !matches!(filter.expr, Some(Expr::Const(_))) => {
                return Err("the pattern comes first, and is written out: '%05d' | format(json.id)".to_owned());
            }
            Expr::Filter(filter) => {
                let name = known("filter", filter.name, filters::FILTERS)?;
                Node::Filter(name, self.checked_arguments(name, filter.expr.as_ref(), &filter.args)?)
            }
            Expr::Test(test) => {
                let name = known("test", test.name, predicates::TESTS)?;
                Node::Test(name, self.checked_arguments(name, Some(&test.expr), &test.args)?)
            }
            Expr::Call(call) => self.call(call)?,
            Expr::List(list) => Node::List(list.items.iter().map(|item| self.node(item)).collect::<Parsed<_>>()?),
            Expr::Tuple(list) => Node::List(list.items.iter().map(|item| self.node(item)).collect::<Parsed<_>>()?),
            Expr::Map(map) => {
                let pairs = map.keys.iter().zip(&map.values);
                Node::Map(pairs.map(|(key, value)| Ok((self.node(key)?, self.node(value)?))).collect::<Parsed<_>>()?)
            }
        };
        Ok(match expr {
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) | Expr::Call(_) | Expr::Filter(_) => {
                Node::Named(self.text(expr).into(), node.into())
            }
            _ => node,
        })
    }

    fn or_null(&mut self, expr: &Option<Expr<'_>>) -> Parsed {
        expr.as_ref().map_or(Ok(Node::default()), |expr| self.node(expr))
    }

    fn text(&self, expr: &Expr<'_>) -> &str {
        let mut first = expr;
        loop {
            first = match first {
                Expr::GetAttr(get) => &get.expr,
                Expr::GetItem(get) => &get.expr,
                Expr::Call(call) => &call.expr,
                Expr::Filter(filter) if let Some(input) = &filter.expr => input,
                _ => break,
            };
        }
        self.source.get(first.span().start_offset as usize..expr.span().end_offset as usize).unwrap_or(self.source)
    }

    /// Those of the filter or test of this name.
    fn checked_arguments(&mut self, name: &str, input: Option<&Expr<'_>>, others: &[CallArg<'_>]) -> Parsed<Arguments> {
        let outer = self.may_be_undefined;
        self.may_be_undefined |= matches!(name, "default" | "d" | "defined" | "undefined");
        let mut arguments = self.arguments(input, &[])?;
        self.may_be_undefined = outer;
        arguments.extend(self.arguments(None, others)?);
        match name {
            "date" => check_date(&arguments)?,
            "date_add" => check_date_add(&arguments)?,
            _ if patterns::NAMES.contains(&name) => {
                check_pattern(name, &arguments).map_err(|cause| format!("{name}: {cause}"))?;
            }
            _ => {}
        }
        Ok(arguments)
    }

    pub(super) fn arguments(&mut self, input: Option<&Expr<'_>>, others: &[CallArg<'_>]) -> Parsed<Arguments> {
        let others = others.iter().map(|argument| match argument {
            CallArg::Pos(value) => Ok((None, value)),
            CallArg::Kwarg(name, value) => Ok((Some((*name).to_owned()), value)),
            CallArg::PosSplat(_) | CallArg::KwargSplat(_) => Err("arguments cannot be unpacked with *".to_owned()),
        });
        let all = input.map(|input| Ok((None, input))).into_iter().chain(others);
        all.map(|argument| argument.and_then(|(name, value)| Ok((name, self.node(value)?)))).collect()
    }
}

fn check_date(arguments: &Arguments) -> Parsed<()> {
    if arguments.iter().filter(|(name, _)| name.is_none()).count() != 2 {
        return Err("date takes a format, and then from= and zone= by name".to_owned());
    }
    arguments[1..].iter().try_for_each(|(name, argument)| {
        let name = name.as_deref().map(|name| known("argument", name, &["from", "zone"])).transpose()?;
        let Node::Constant(argument) = argument else { return Ok(()) };
        argument
            .as_str()
            .map_or(Ok(()), |text| date::check_argument(name, text))
            .map_err(|cause| format!("date: {cause}"))
    })
}

fn check_date_add(arguments: &Arguments) -> Parsed<()> {
    const NAMES: [&str; 8] = ["years", "months", "weeks", "days", "hours", "minutes", "seconds", "zone"];
    if arguments.len() < 2 || arguments[1].0.is_none() {
        return Err("date_add takes its amounts by name, as in date_add(days=3)".to_owned());
    }
    arguments
        .iter()
        .filter_map(|(name, _)| name.as_deref())
        .try_for_each(|name| known("argument", name, &NAMES).map(drop))
}

fn check_pattern(name: &str, arguments: &Arguments) -> Parsed<()> {
    let written = |index: usize| match arguments.get(index)?.1.unnamed() {
        Node::Constant(text) => text.as_str(),
        _ => None,
    };
    match (name, arguments.len()) {
        ("regex_replace", count) if count != 3 => Err("takes a pattern and a replacement".to_owned()),
        (name, 3..) if name != "regex_replace" => Err("takes only a pattern".to_owned()),
        _ => patterns::check(written(1).ok_or("the pattern must be written out, or be a parameter")?, written(2)),
    }
}

pub(super) fn known(kind: &str, name: &str, names: &[&'static str]) -> Parsed<&'static str> {
    names.iter().copied().find(|known| *known == name).ok_or_else(|| unknown(kind, name, names.iter().copied()))
}

fn combine(kind: BinOpKind, left: Node, right: Node) -> Node {
    let operator = match kind {
        BinOpKind::ScAnd => return Node::And([left, right].into()),
        BinOpKind::ScOr => return Node::Or([left, right].into()),
        BinOpKind::Eq => Operator::Equal,
        BinOpKind::Ne => Operator::Unequal,
        BinOpKind::Lt => Operator::Less,
        BinOpKind::Lte => Operator::AtMost,
        BinOpKind::Gt => Operator::Greater,
        BinOpKind::Gte => Operator::AtLeast,
        BinOpKind::In => Operator::In,
        BinOpKind::Add => Operator::Add,
        BinOpKind::Sub => Operator::Subtract,
        BinOpKind::Mul => Operator::Multiply,
        BinOpKind::Div => Operator::Divide,
        BinOpKind::FloorDiv => Operator::FloorDivide,
        BinOpKind::Rem => Operator::Remainder,
        BinOpKind::Pow => Operator::Power,
        BinOpKind::Concat => Operator::Join,
    };
    Node::Binary(operator, [left, right].into())
}

fn compare(kind: CompareOpKind, left: Node, right: Node) -> Node {
    let kind = match kind {
        CompareOpKind::NotIn => return Node::Not(combine(BinOpKind::In, left, right).into()),
        CompareOpKind::Eq => BinOpKind::Eq,
        CompareOpKind::Ne => BinOpKind::Ne,
        CompareOpKind::Lt => BinOpKind::Lt,
        CompareOpKind::Lte => BinOpKind::Lte,
        CompareOpKind::Gt => BinOpKind::Gt,
        CompareOpKind::Gte => BinOpKind::Gte,
        CompareOpKind::In => BinOpKind::In,
    };
    combine(kind, left, right)
}
