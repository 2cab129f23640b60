//! The `weir` command, which is also `kubectl weir`.

mod arguments;
mod check;
mod client;
mod console;
mod monitor;
mod run;
mod schema;
mod test;
mod trace_text;

use std::{io, path::Path, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser};
use monitor::{dead_letters, messages, output, ping, queues, retries, send, status, store, trace};
use weir_engine::documents::Mistakes;

/// Run, check, test and look after Weir flows.
#[derive(Parser)]
#[command(name = "weir", version)]
enum Command {
    /// Run flows in this process, with no cluster
    Run(run::Args),
    /// Find mistakes in files, and print retry schedules and connections
    Check(check::Args),
    /// Run flows' unit tests, with mocked calls and simulated time
    Test(test::Args),
    /// Print the JSON Schema for editors
    Schema(schema::Args),
    /// Show what flows are doing: workers, backlog, waiting messages, dead letters and errors
    Status(monitor::Args<status::Status>),
    /// Test the way to a broker or to a flow's other servers, stage by stage, from where the workers are
    Ping(monitor::Args<ping::Ping>),
    /// Search the message log
    Messages(monitor::Args<messages::Messages>),
    /// Show what each step makes of a flow's next messages
    Trace(monitor::Args<trace::Trace>),
    /// List, show, export, correct, replay or delete the messages that have failed for good
    DeadLetters(monitor::Args<dead_letters::DeadLetters>),
    /// List, correct, retry, skip or delete the messages that wait or are blocked
    Retries(monitor::Args<retries::Retries>),
    /// Put a message into a flow's source
    Send(monitor::Args<send::Send>),
    /// List, show, retry or delete the entries of data stores
    Store(monitor::Args<store::Store>),
    /// List the queues in use with their depths, and those of Weir's that no flow uses any more
    Queues(monitor::Args<queues::Queues>),
    /// Do all this in a browser
    Console(console::Args),
    /// Print a script that completes commands and options
    #[command(alias = "completion")]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let result = match parse() {
        Command::Run(args) => weir_worker::runtime::block_on(args.limits, run::run(args)),
        Command::Check(args) => block_on(check::run(args)),
        Command::Test(args) => block_on(test::run(args)),
        Command::Schema(args) => block_on(schema::run(args)),
        Command::Status(args) => block_on(monitor::run(args, status::run)),
        Command::Ping(args) => block_on(monitor::run(args, ping::run)),
        Command::Messages(args) => block_on(monitor::run(args, messages::run)),
        Command::Trace(args) => block_on(monitor::run(args, trace::run)),
        Command::DeadLetters(args) => block_on(monitor::run(args, dead_letters::run)),
        Command::Retries(args) => block_on(monitor::run(args, retries::run)),
        Command::Send(args) => block_on(monitor::run(args, send::run)),
        Command::Store(args) => block_on(monitor::run(args, store::run)),
        Command::Queues(args) => block_on(monitor::run(args, queues::run)),
        Command::Console(args) => block_on(console::run(args)),
        Command::Completions { shell } => completions(shell),
    };
    result.unwrap_or_else(|error| {
        // The reader has had enough, as `head` does.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        output::note(format!("error: {error:#}"));
        if error.is::<Mistakes>() || error.is::<monitor::Misuse>() { ExitCode::from(2) } else { ExitCode::FAILURE }
    })
}

#[tokio::main(flavor = "current_thread")]
async fn block_on<T>(command: impl Future<Output = T>) -> T {
    command.await
}

fn parse() -> Command {
    let arguments = arguments::arrange(std::env::args_os());
    let as_plugin = arguments.first().is_some_and(|program| Path::new(program).ends_with("kubectl-weir"));
    let command = Command::command().bin_name(if as_plugin { "kubectl weir" } else { "weir" });
    Command::from_arg_matches(&command.get_matches_from(arguments)).unwrap_or_else(|error| error.exit())
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "weir", &mut script);
    output::print(String::from_utf8(script)?).map(|()| ExitCode::SUCCESS)
}

#[test]
fn the_commands_are_well_formed() {
    Command::command().debug_assert();
}
