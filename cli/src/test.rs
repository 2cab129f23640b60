//! `weir test`: the FlowTests in some files, with no broker, back end or waiting.

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context, anyhow, ensure};
use weir_engine::{
    program::{Program, trace::Trace},
    simulation,
    spec::Duration,
};

use crate::{
    check::{load, qualified},
    trace_text,
};

#[derive(clap::Args)]
pub struct Args {
    /// YAML files or folders with FlowTests, and the flows, policies and brokers that they need
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Run only the cases whose name, or whose flow's, holds this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Show what each step of each attempt made of the message
    #[arg(long)]
    trace: bool,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(documents) = load(&args.files) else { return Ok(ExitCode::from(2)) };
    ensure!(!documents.tests.is_empty(), "the files hold no FlowTest");
    let (mut passed, mut failed, mut out) = (0, 0, std::io::stdout());
    for test in &documents.tests {
        let plan = documents.plan(&test.namespace, &test.spec.flow).context("a test's flow is missing")?;
        let flow = qualified(&plan.namespace, &plan.name);
        let program = Program::compile(plan).map_err(|problems| anyhow!("flow {flow}: {}", problems[0]))?;
        for (case, place) in test.spec.cases.iter().zip(&test.places) {
            let name = format!("{flow}: {}", case.name);
            if args.only.as_ref().is_some_and(|only| !name.contains(only)) {
                continue;
            }
            let mut traces = String::new();
            let mut keep = |at, trace: Trace| traces += &trace_text::of(&trace, &format!("at {}", Duration(at)));
            let differences = simulation::run(plan, &program, case, args.trace.then_some(&mut keep as _)).await;
            if differences.is_empty() {
                passed += 1;
                writeln!(out, "ok    {name}")?;
            } else {
                failed += 1;
                writeln!(out, "FAIL  {name} ({place})\n      {}", differences.join("\n      "))?;
            }
            traces.lines().try_for_each(|line| writeln!(out, "      {line}"))?;
        }
    }
    ensure!(passed + failed > 0, "no case matches --only");
    writeln!(out, "{passed} passed, {failed} failed")?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
