//! `encode`, but for PGP, which needs keys and so is a call.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use flate2::write::GzEncoder;

use super::{Action, Pure, parts::of_body};
use crate::{
    failure::Failure,
    message::MAX_SIZE,
    problem::found,
    program::{
        Compiler, Escape, Exchange, Template, attachments,
        calls::{CallStep, pgp::PgpCall},
        data::{
            self, archive,
            file::{NamedFile, counted},
        },
    },
    spec::{EncodeStep, Packing},
    work::reserve,
};

enum Encode {
    Gzip,
    Base64,
    Zip(Option<Template>),
    Multipart(Option<Template>),
}

pub fn compile(spec: &EncodeStep, compiler: &mut Compiler<'_>) -> Action {
    let (is_pgp, has_names) = (spec.packing == Packing::Pgp, matches!(spec.packing, Packing::Zip | Packing::Multipart));
    let problems = found([
        (spec.file_name.is_some() && !has_names, "encode.fileName", "is only for zip and multipart"),
        (spec.encrypt.is_some() && !is_pgp, "encode.encrypt", "is only for pgp"),
        (spec.sign.is_some() && !is_pgp, "encode.sign", "is only for pgp"),
        (spec.armor && !is_pgp, "encode.armor", "is only for pgp"),
        (is_pgp && spec.encrypt.is_none() && spec.sign.is_none(), "encode", "pgp needs encrypt, sign, or both"),
    ]);
    problems.for_each(|problem| compiler.problem(&problem.field, problem.cause));
    let name = spec.file_name.as_ref().map(|name| compiler.template("encode.fileName", name, Escape::Plain));
    Action::Pure(Box::new(match spec.packing {
        Packing::Pgp => return Action::Call(CallStep::Pgp(PgpCall::seal(spec).into())),
        Packing::Gzip => Encode::Gzip,
        Packing::Base64 => Encode::Base64,
        Packing::Zip => Encode::Zip(name),
        Packing::Multipart => Encode::Multipart(name),
    }))
}

impl Pure for Encode {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        let named = |name: &Option<Template>| name.as_ref().map(|it| it.render(exchange).map(String::from)).transpose();
        let plain = || data::unpacked(&exchange.message);
        let (body, content_type) = match self {
            Self::Gzip => (plain().and_then(|body| gzip(&body)), "application/gzip".to_owned()),
            Self::Base64 => (plain().and_then(|body| base64(&body)), data::TEXT_TYPE.to_owned()),
            Self::Zip(name) => (zip(named(name)?, exchange), "application/zip".to_owned()),
            Self::Multipart(name) => {
                let packed =
                    attachments::pack(&exchange.message, named(name)?.as_deref(), exchange.attachments.files());
                let (body, boundary) = packed.map_err(of_body)?;
                (Ok(body), format!("multipart/mixed; boundary={boundary}"))
            }
        };
        exchange.set_body(body.and_then(within_limit).map_err(of_body)?, &content_type);
        if let Self::Zip(_) | Self::Multipart(_) = self {
            exchange.attachments = Default::default();
        }
        Ok(())
    }
}

/// The error completes "the body ...".
pub fn within_limit(body: Bytes) -> Result<Bytes, String> {
    if body.len() > MAX_SIZE { Err(format!("would be larger than {} MiB", MAX_SIZE >> 20)) } else { Ok(body) }
}

fn gzip(body: &[u8]) -> Result<Bytes, String> {
    let (_room, mut out) = (reserve(body.len())?, GzEncoder::new(Vec::new(), flate2::Compression::default()));
    let written = out.write_all(body).and_then(|()| out.finish());
    written.map(Bytes::from).map_err(|error| format!("cannot be compressed: {error}"))
}

fn base64(body: &[u8]) -> Result<Bytes, String> {
    let room = reserve(body.len() / 3 * 4)?;
    Ok(counted(BASE64_STANDARD.encode(body), vec![room]))
}

/// An empty body that `fileName` does not name is left out, if there are attachments.
fn zip(name: Option<String>, exchange: &Exchange) -> Result<Bytes, String> {
    let (body, mut files) = (data::unpacked(&exchange.message)?, exchange.attachments.files().to_vec());
    if name.is_some() || !body.is_empty() || files.is_empty() {
        let name = name.or_else(|| exchange.message.header_text("FileName"));
        files.insert(0, NamedFile::new(name.ok_or("needs a name in the zip; set encode.fileName")?, None, body));
    }
    let _room = reserve(files.iter().map(|file| file.content.len()).sum())?;
    archive::write(&files).map(Bytes::from)
}
