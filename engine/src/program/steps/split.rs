//! `split` and `multicast`: what their parts are. A multicast's parts are its branches, each a copy of the message.

use super::{
    files::{self, Unzip},
    gather::Gather,
    parts::{Items, Parts, of_body},
    split_over::{self, Body, body},
};
use crate::{
    failure::Failure,
    program::{Compiler, Exchange, Expression, data::csv::Dialect},
    spec::{self, MulticastStep, SplitStep},
    streaming::LargeBody,
};

pub struct Split {
    /// The source may have left the body where it is.
    pub streams: bool,
    pub parallel: usize,
    pub size: Option<usize>,
    pub gather: Option<Gather>,
    source: Source,
    /// One for all the parts of a split, or one for each branch.
    processes: Vec<usize>,
    mark: String,
}

enum Source {
    Over(Expression),
    Csv(Dialect),
    Zip(Unzip),
    Attachments,
    /// The names of their processes.
    Branches(Vec<String>),
}

impl Source {
    fn has_files(&self) -> bool {
        matches!(self, Self::Zip(_) | Self::Attachments)
    }
}

impl Split {
    pub fn compile(spec: &SplitStep, action: &spec::Action, compiler: &mut Compiler<'_>) -> Self {
        let source = match (&spec.over, &spec.zip) {
            (Some(over), _) if over.trim() == "attachments" => Source::Attachments,
            (Some(over), _) => Source::Over(compiler.expression("split.over", over)),
            (_, Some(zip)) => Source::Zip(Unzip::compile("split.zip", zip, compiler)),
            _ => Source::Csv(compiler.or_note("split.csv", Dialect::new(spec.csv.as_ref()))),
        };
        if spec.size.is_some() && source.has_files() {
            compiler.problem("split.size", "is not for files, which cannot be made into a list");
        }
        let processes = vec![compiler.process("split.call", &spec.call)];
        Self { size: spec.size.map(|size| size as usize), ..Self::new(source, processes, action, compiler) }
    }

    pub fn multicast(spec: &MulticastStep, action: &spec::Action, compiler: &mut Compiler<'_>) -> Self {
        let process = |(index, name): (usize, &String)| {
            let field = format!("multicast.calls[{index}]");
            if spec.calls[..index].contains(name) {
                compiler.problem(&field, format!("{name} is there already, and a branch is known by its process"));
            }
            compiler.process(&field, name)
        };
        let processes = spec.calls.iter().enumerate().map(process).collect();
        Self::new(Source::Branches(spec.calls.clone()), processes, action, compiler)
    }

    fn new(source: Source, processes: Vec<usize>, action: &spec::Action, compiler: &mut Compiler<'_>) -> Self {
        let field = format!("{}.gather", action.key());
        let gather = action.gather().map(|gather| Gather::compile(&field, gather, compiler));
        let (parallel, mark) = (action.parallel() as usize, id_mark(action, compiler));
        Self { streams: false, parallel, size: None, gather, source, processes, mark }
    }

    /// Whether it could read its file piece by piece.
    pub fn can_stream(&self) -> bool {
        matches!(self.source, Source::Csv(_)) && self.gather.is_none()
    }

    pub fn is_multicast(&self) -> bool {
        matches!(self.source, Source::Branches(_))
    }

    /// A branch's name stands in for its body.
    pub async fn parts<'a>(&'a self, whole: &Exchange, large: Option<&'a dyn LargeBody>) -> Result<Parts<'a>, Failure> {
        let items: Items = match (&self.source, large) {
            (Source::Csv(dialect), Some(large)) => return Parts::streamed(large, dialect, self.size).await,
            (Source::Csv(dialect), None) => Box::new(dialect.read(&whole.message).map_err(of_body)?.map(body)),
            (Source::Over(over), _) => split_over::bodies(over, whole)?,
            (Source::Zip(unzip), _) => files::items(unzip.fitting(&whole.message).map_err(of_body)?),
            (Source::Attachments, _) => files::items(whole.attachments.files().to_vec()),
            (Source::Branches(names), _) => Box::new(names.clone().into_iter().map(|name| (name.into_bytes(), ""))),
        };
        Ok(Parts::of(items, self.size))
    }

    pub fn process(&self, index: usize) -> usize {
        self.processes[if self.is_multicast() { index } else { 0 }]
    }

    /// What an error calls the part.
    pub fn label(&self, index: usize) -> String {
        match &self.source {
            Source::Branches(names) => format!("branch {}", names[index]),
            _ => format!("part {}", index + 1),
        }
    }

    pub fn part(&self, whole: &Exchange, index: usize, (body, content_type): Body) -> Exchange {
        let mut part = whole.clone();
        let id = if let Source::Branches(names) = &self.source {
            format!("{}{}{}", whole.message.id(), self.mark, names[index])
        } else {
            if self.source.has_files() {
                part.set_file(files::file_of(body.into()));
            } else {
                part.set_body(body, content_type);
            }
            if let Source::Attachments = self.source {
                part.attachments = Default::default();
            }
            part.properties.insert("splitIndex".to_owned(), index.into());
            part.part = Some(part.message.body());
            format!("{}{}{}", whole.message.id(), self.mark, index + 1)
        };
        let correlation = whole.message.header("JMSCorrelationID").unwrap_or_else(|| whole.message.id().into());
        for (name, id) in [("JMSMessageID", id.into()), ("JMSCorrelationID", correlation)] {
            part.headers_mut().set_header(name, id).expect("any value makes an ID");
        }
        part.depth += 1;
        part
    }
}

/// What follows the message's ID in those that this action makes. It tells them from those of others of its kind.
pub fn id_mark(action: &spec::Action, compiler: &Compiler<'_>) -> String {
    let mut alike = compiler.plan.flow.all_steps().filter(|(_, step)| step.action.key() == action.key());
    match alike.position(|(path, _)| compiler.path.strip_prefix("spec.") == Some(&path)) {
        Some(later @ 1..) => format!("#{}.", later + 1),
        _ => "#".to_owned(),
    }
}
