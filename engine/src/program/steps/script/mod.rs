//! `script`. Each script has a thread of its own from its first message on, so a slow one holds up no connection.

mod console;
mod engine;
mod library;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock, OnceLock, mpsc},
    time::Duration,
};

use console::Console;
use engine::{Changes, Engine, Input, LazyContext};
use futures::channel::oneshot;
use library::Library;
use minijinja::Value;
use serde_json::value::RawValue;

use crate::{
    failure::Failure,
    program::{
        Compiler, Exchange,
        data::{self, json, xml},
    },
    spec::ScriptStep,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);

type Job = (Input, oneshot::Sender<Result<Changes, Failure>>);

pub struct Script {
    source: Arc<str>,
    library: Arc<Library>,
    timeout: Duration,
    thread: OnceLock<mpsc::Sender<Job>>,
}

impl Script {
    pub fn compile(spec: &ScriptStep, compiler: &mut Compiler<'_>) -> Self {
        let stored = compiler.config_map("script", spec.config_map.as_deref(), spec.key.as_deref());
        let field = if stored.is_some() { "script.configMap" } else { "script.source" };
        let source = stored.or_else(|| spec.source.clone()).unwrap_or_default();
        compiler.or_note(field, engine::check(&source));
        let timeout = spec.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0);
        if timeout.is_zero() || timeout > LONGEST_TIMEOUT {
            compiler.problem("script.timeout", "must be above 0 and at most 30s");
        }
        let mut modules =
            compiler.config_map_files("script.modules", &spec.modules, &[".js", ".cjs"]).unwrap_or_default();
        // The script's own file may lie beside them.
        modules.retain(|_, code| *code != source);
        for (name, code) in &modules {
            compiler.or_note("script.modules", engine::check_module(code).map_err(|cause| format!("{name}: {cause}")));
        }
        let library = Library::new(&compiler.scope, modules).into();
        Self { source: source.into(), library, timeout, thread: OnceLock::new() }
    }

    pub async fn run(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        let (reply, result) = oneshot::channel();
        let console = exchange.is_traced().then(Console::default);
        // If the thread is gone, the reply is dropped with the job.
        drop(self.thread.get_or_init(|| self.start()).send((input(exchange, console.clone()), reply)));
        let changes = result.await.map_err(|_| Failure::ordinary("the script's thread could not be started"))?;
        console.iter().flat_map(Console::lines).for_each(|line| exchange.trace_line(&line));
        let changes = changes?;
        if let Some(body) = changes.body {
            let content_type = match body.trim_start().as_bytes().first() {
                Some(b'{' | b'[') if json::is_valid(&body) => data::JSON_TYPE,
                Some(b'<') => data::XML_TYPE,
                _ => data::TEXT_TYPE,
            };
            exchange.set_body(xml::declared_as_utf8(&body).unwrap_or(body), content_type);
        }
        for (name, value) in changed(changes.headers.as_deref())? {
            if value.is_none() {
                exchange.headers_mut().remove_header(&name)
            } else {
                exchange.set_header(&name, &value)?
            }
        }
        for (name, value) in changed(changes.properties.as_deref())? {
            if value.is_none() {
                exchange.properties.remove(&name)
            } else {
                exchange.properties.insert(name, value)
            };
        }
        Ok(())
    }

    fn start(&self) -> mpsc::Sender<Job> {
        let (sender, jobs) = mpsc::channel::<Job>();
        let (source, library, timeout) = (self.source.clone(), self.library.clone(), self.timeout);
        let serve = move || {
            let mut kept = None;
            for (input, reply) in jobs.into_iter().filter(|(_, reply)| !reply.is_canceled()) {
                let engine = kept.take().map_or_else(|| Engine::new(&source, &library), Ok).map_err(Failure::ordinary);
                drop(reply.send(engine.and_then(|engine: Engine| {
                    let result = engine.run(input, timeout);
                    kept = engine.is_clean().then_some(engine);
                    result
                })));
            }
        };
        drop(std::thread::Builder::new().name("script".to_owned()).stack_size(4 << 20).spawn(serve));
        sender
    }
}

fn input(exchange: &Exchange, console: Option<Console>) -> Input {
    let body = exchange.content().text().cloned();
    let is_bare = exchange.properties.is_empty() && exchange.answer.is_none() && exchange.error.is_none();
    let (size, copy) = (body.as_ref().map_or(0, |body| body.len()), exchange.clone());
    let context: LazyContext = LazyLock::new(Box::new(move || context(&copy)));
    // Most scripts read only the body, so the context is written in advance only where its size is not known.
    let besides = if is_bare { exchange.message.size().saturating_sub(size) } else { context.len() };
    let answer = exchange.answer.as_ref().map(|answer| answer.content().lossy_text());
    Input { body, answer, is_bare, size: size + besides, context, console }
}

fn context(exchange: &Exchange) -> String {
    let object =
        |fields: Vec<(&str, Value)>| data::map(fields.into_iter().map(|(name, value)| (name.to_owned(), value)));
    let answer = |answer: &crate::program::exchange::Answer| {
        let (status, content) = (answer.response.status.into(), answer.content());
        object(vec![("status", status), ("headers", content.headers()), ("body", content.lossy_text().into())])
    };
    let error = exchange.error.as_ref();
    let context = object(vec![
        ("headers", exchange.content().headers()),
        ("properties", data::map(exchange.properties.clone())),
        ("attempt", exchange.attempt.into()),
        ("response", exchange.answer.as_ref().map(answer).unwrap_or_default()),
        ("error", error.map(|error| error.fields()).unwrap_or_default()),
        ("errorAnswer", error.and_then(|error| error.answer.as_ref()).map(answer).unwrap_or_default()),
    ]);
    json::to_string(&context)
}

fn changed(json: Option<&str>) -> Result<Vec<(String, Value)>, Failure> {
    let Some(json) = json else { return Ok(Vec::new()) };
    let unusable = |_| Failure::permanent("the script set a header or property that is not valid JSON");
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).map_err(|_| unusable(String::new()))?;
    fields.into_iter().map(|(name, raw)| Ok((name, json::parse(&raw.get().into()).map_err(unusable)?))).collect()
}
