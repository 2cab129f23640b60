//! The arguments that give a message its body and headers.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde_json::Value as Json;
use weir_engine::{
    correction::{Correction, NewBody},
    message::MAX_SIZE,
};

#[derive(clap::Args)]
pub struct Content {
    /// The body: exactly the bytes of this file, or with - of the standard input
    #[arg(long, value_name = "FILE")]
    pub body: Option<PathBuf>,
    /// NAME=TEXT or 'NAME: TEXT' sets a header, which keeps the type that it has; NAME:=5 or NAME:=true gives it one
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, Json)>,
}

impl Content {
    pub fn read(self) -> anyhow::Result<Correction> {
        let body = self.body.as_deref().map(read_body).transpose()?;
        Ok(Correction { body: body.as_deref().map(NewBody::bytes), headers: BTreeMap::from_iter(self.headers) })
    }
}

/// `-` is the standard input.
pub fn open(path: &Path) -> anyhow::Result<Box<dyn Read>> {
    Ok(match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?),
    })
}

pub fn read_body(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    let read = open(path)?.take(MAX_SIZE as u64 + 1).read_to_end(&mut body);
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(body.len() <= MAX_SIZE, "{} is larger than a message may be, {} MiB", path.display(), MAX_SIZE >> 20);
    Ok(body)
}

fn header(text: &str) -> Result<(String, Json), &'static str> {
    let at = text.find([':', '=']).filter(|at| *at > 0).ok_or("write NAME=VALUE")?;
    let (name, rest) = text.split_at(at);
    let value = match (rest.strip_prefix(":="), rest.strip_prefix(':')) {
        (Some(json), _) => serde_json::from_str(json).map_err(|_| "after := write a number, true or false")?,
        (None, Some(text)) => text.trim().into(),
        (None, None) => rest[1..].into(),
    };
    Ok((name.trim().to_owned(), value))
}
