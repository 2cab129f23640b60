//! One script in QuickJS, which is given no way to files or the network.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rquickjs::{Context, Ctx, Function, Object, Runtime, Value, context::EvalOptions, function::Func};

use super::{
    console::Console,
    library::{Library, as_module},
};
use crate::{failure::Failure, program::data::json};

/// What a script may use beyond [`MEMORY_PER_BYTE`] for each byte that it is given.
const MEMORY: usize = 64 << 20;
const MEMORY_PER_BYTE: usize = 16;
/// What stack traces call the script itself. No module can have this name.
const SCRIPT: &str = "";

pub struct Input {
    pub body: Result<Arc<str>, String>,
    /// The body of the last answer, which the context holds too.
    pub answer: Option<Arc<str>>,
    pub context: LazyContext,
    /// Whether the context has no properties, answer or error.
    pub is_bare: bool,
    /// Of all, in bytes.
    pub size: usize,
    /// `None` unless the message is traced.
    pub console: Option<Console>,
}

/// All but the body, as JSON.
pub type LazyContext = LazyLock<String, Box<dyn FnOnce() -> String + Send>>;

/// Headers and properties are JSON objects, with null for what was removed.
pub struct Changes {
    pub body: Option<String>,
    pub headers: Option<String>,
    pub properties: Option<String>,
}

pub struct Engine {
    context: Context,
    source: Arc<str>,
    library: Arc<Library>,
    /// That of the message that is running.
    offered: Arc<Mutex<Option<LazyContext>>>,
}

/// Finds syntax errors, and runs nothing: not even what a stray brace would leave outside the function.
pub fn check(source: &str) -> Result<(), String> {
    check_function(&as_function(source))
}

pub fn check_module(code: &str) -> Result<(), String> {
    check_function(&as_module(code))
}

fn check_function(function: &str) -> Result<(), String> {
    limited_context()?.with(|js| match evaluate(&js, format!("throw {{name: 'Parsed'}};{function}"), SCRIPT) {
        Err(thrown) if thrown.name != "Parsed" => Err(thrown.to_string()),
        _ => Ok(()),
    })
}

fn limited_context() -> Result<Context, String> {
    let runtime = Runtime::new().map_err(|error| error.to_string())?;
    runtime.set_memory_limit(MEMORY);
    runtime.set_max_stack_size(1 << 20);
    limit_time(&runtime, Duration::from_secs(5));
    Context::full(&runtime).map_err(|error| error.to_string())
}

fn limit_time(runtime: &Runtime, timeout: Duration) -> Instant {
    let deadline = Instant::now() + timeout;
    runtime.set_interrupt_handler(Some(Box::new(move || Instant::now() >= deadline)));
    deadline
}

/// The script becomes a function's body, so that its variables are new for each message.
fn as_function(source: &str) -> String {
    format!("(function (message) {{{source}\n;if (typeof processData === 'function') return processData(message);}})")
}

/// Whether JSON has a number with more digits than a double is sure to hold. Digits in strings do not count.
fn may_have_long_number(json: &str) -> bool {
    // Sixteen digits in a row fill one of these stretches, wherever they start.
    let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.');
    let stretches = json.as_bytes().as_chunks::<8>().0;
    let Some(last) = stretches.iter().rposition(|stretch| stretch.iter().all(is_digit)) else { return false };
    let (mut in_string, mut escaped, mut digits) = (false, false, 0);
    json.bytes().take((last + 3) * 8).any(|byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        digits = if !in_string && is_digit(&byte) { digits + 1 } else { 0 };
        digits > 15
    })
}

pub fn evaluate<'js>(js: &Ctx<'js>, code: String, file: &str) -> Result<Function<'js>, Thrown> {
    let mut options = EvalOptions::default();
    options.filename = Some(format!("<{file}>"));
    js.eval_with_options(code, options).map_err(|_| Thrown::catch(js))
}

impl Engine {
    pub fn new(source: &Arc<str>, library: &Arc<Library>) -> Result<Self, String> {
        let context = limited_context()?;
        let offered = Arc::<Mutex<Option<LazyContext>>>::default();
        let read_context = {
            let offered = offered.clone();
            move || offered.lock().as_deref().cloned()
        };
        context.with(|js| {
            let script = evaluate(&js, as_function(source), SCRIPT).map_err(|thrown| thrown.to_string())?;
            let prelude = js.eval(include_str!("prelude.js"));
            let whole_decimals = Func::from(|text: String| json::whole_decimals(&text));
            let is_double = Func::from(|value: Value<'_>| value.is_float());
            let arguments = (script, Func::from(read_context), whole_decimals, is_double, library.offer(&js)?);
            let prepared = prelude.and_then(|it: Function<'_>| it.call::<_, ()>(arguments));
            prepared.map_err(|_| format!("scripts cannot be set up: {}", Thrown::catch(&js).message))
        })?;
        Ok(Self { context, source: source.clone(), library: library.clone(), offered })
    }

    /// False if the last run left work behind, which must not run during the next.
    pub fn is_clean(&self) -> bool {
        !self.context.runtime().is_job_pending()
    }

    pub fn run(&self, input: Input, timeout: Duration) -> Result<Changes, Failure> {
        let runtime = self.context.runtime();
        *self.offered.lock() = Some(input.context);
        runtime.set_memory_limit(MEMORY + MEMORY_PER_BYTE * input.size);
        let deadline = limit_time(runtime, timeout);
        let changes = self.context.with(|js| {
            let call = || {
                let (body, unreadable) = (input.body.as_deref().ok(), input.body.as_ref().err().map(String::as_str));
                let run: Function<'_> = js.globals().get("weirRun")?;
                let is_plain = !body.is_none_or(may_have_long_number);
                let print = input.console.clone().map(|console| Func::from(move |line: String| console.print(&line)));
                let out: Object<'_> = run.call((body, is_plain, input.is_bare, unreadable, print))?;
                Ok(Changes { body: out.get("body")?, headers: out.get("headers")?, properties: out.get("properties")? })
            };
            call().map_err(|error: rquickjs::Error| match error.is_exception() {
                true => Thrown::catch(&js).failure(|text| self.source.contains(text) || self.library.mentions(text)),
                false => Failure::permanent("the script's result is not valid Unicode"),
            })
        });
        let offered = self.offered.lock().take();
        // A script that never asked for its context has no number from there.
        let context = offered.as_ref().and_then(LazyLock::get).map(String::as_str);
        let read = [input.body.as_deref().ok(), context.and(input.answer.as_deref()), context];
        match changes {
            Err(_) if Instant::now() >= deadline => {
                Err(Failure::ordinary(format!("the script ran for more than {}", crate::spec::Duration(timeout))))
            }
            Ok(_) if !self.is_clean() => Err(Failure::permanent("a script cannot wait: async and Promise do not work")),
            other => self.with_spellings(other?, read.map(Option::unwrap_or_default)).map_err(Failure::permanent),
        }
    }

    /// `read` is the body, the answer's body and the context.
    fn with_spellings(&self, changes: Changes, read: [&str; 3]) -> Result<Changes, &'static str> {
        let [body, answer, context] = read;
        let each_once = || {
            // In the context the answer is a string, which would make text of its numbers.
            let mut quoted = String::new();
            json::quote(answer, &mut quoted);
            vec![
                body.to_owned(),
                answer.to_owned(),
                context.replacen(&format!(r#""body":{quoted}"#), r#""body":"""#, 1),
            ]
        };
        let mend = |text: Option<String>| text.map(|it| json::mend_numerals(it, &self.source, each_once)).transpose();
        Ok(Changes {
            body: mend(changes.body)?.map(|it| json::respell(it, &read)),
            headers: mend(changes.headers)?,
            properties: mend(changes.properties)?.map(|it| json::respell(it, &read)),
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{name}{place}: {message}")]
pub struct Thrown {
    name: String,
    message: String,
    /// ` in line 3` or ` in line 3 of units.js`, if it is known.
    place: String,
}

impl Thrown {
    fn catch(js: &Ctx<'_>) -> Self {
        let thrown: Value<'_> = js.catch();
        let field = |name: &str| thrown.as_object().and_then(|error| error.get::<_, String>(name).ok());
        let place = |frame: &str| {
            let (before, after) = frame.split_once(">:")?;
            let (file, line) = (before.rsplit_once('<')?.1, after.split(':').next()?.parse::<u32>().ok()?);
            Some(if file == SCRIPT { format!(" in line {line}") } else { format!(" in line {line} of {file}") })
        };
        // With no memory left for an error, QuickJS throws null.
        let bare = if thrown.is_null() { Some("out of memory".to_owned()) } else { thrown.get().ok() };
        Self {
            name: field("name").unwrap_or_else(|| "Error".to_owned()),
            message: field("message").or(bare).unwrap_or_default(),
            place: field("stack").and_then(|stack| stack.lines().find_map(place)).unwrap_or_default(),
        }
    }

    fn failure(self, is_in_code: impl Fn(&str) -> bool) -> Failure {
        let Self { name, message, place } = self;
        // What an author throws is the author's to word. The engine's own errors may quote the message.
        let quotes_only_the_script = message.split('\'').skip(1).step_by(2).all(is_in_code);
        let shown = match name.as_str() {
            "SyntaxError" | "URIError" => false,
            "TypeError" | "RangeError" | "ReferenceError" => quotes_only_the_script,
            _ => true,
        };
        let cause =
            format!("the script threw {name}{place}{}", if shown { format!(": {message}") } else { String::new() });
        match name.as_str() {
            "PermanentError" => Failure::permanent(cause),
            // The script has tripped, perhaps over an answer. Unlike an author's own error, that asks for no new call.
            "SyntaxError" | "URIError" | "TypeError" | "RangeError" | "ReferenceError" | "InternalError" => {
                Failure::ordinary(cause).of_bad_answer()
            }
            _ => Failure::ordinary(cause),
        }
    }
}
