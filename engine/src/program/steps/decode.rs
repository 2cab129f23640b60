//! `decode`, but for PGP, which needs keys and so is a call.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;

use super::{Action, Pure, files::Unzip, parts::of_body};
use crate::{
    failure::Failure,
    message::{MAX_SIZE, Message},
    problem::found,
    program::{
        Compiler, Exchange, attachments,
        calls::{CallStep, pgp::PgpCall},
        data::{
            self, Compression,
            file::{base_name, counted, too_large},
        },
    },
    spec::{DecodeStep, Packing, SplitZip},
    work::reserve,
};

const GZIP: &[u8] = b"\x1f\x8b";

/// With its limit.
enum Decode {
    Gzip(usize),
    Base64(usize),
    Multipart(usize),
    Zip(Unzip),
}

pub fn compile(spec: &DecodeStep, compiler: &mut Compiler<'_>) -> Action {
    let (is_pgp, is_zip) = (spec.packing == Packing::Pgp, spec.packing == Packing::Zip);
    let problems = found([
        (spec.pattern.is_some() && !is_zip, "decode.pattern", "is only for zip"),
        (spec.name_charset.is_some() && !is_zip, "decode.nameCharset", "is only for zip"),
        (spec.decrypt.is_some() && !is_pgp, "decode.decrypt", "is only for pgp"),
        (spec.verify.is_some() && !is_pgp, "decode.verify", "is only for pgp"),
        (spec.skip_verify && spec.decrypt.is_none(), "decode.skipVerify", "needs decrypt"),
        (
            is_pgp && spec.verify.is_some() == spec.skip_verify,
            "decode",
            "pgp needs either verify, or skipVerify: true to take a message from anyone",
        ),
    ]);
    problems.for_each(|problem| compiler.problem(&problem.field, problem.cause));
    let limit = spec.max_bytes.map_or(MAX_SIZE, |most| MAX_SIZE.min(most as usize));
    Action::Pure(Box::new(match spec.packing {
        Packing::Pgp => return Action::Call(CallStep::Pgp(PgpCall::open(spec, limit).into())),
        Packing::Gzip => Decode::Gzip(limit),
        Packing::Base64 => Decode::Base64(limit),
        Packing::Multipart => Decode::Multipart(limit),
        Packing::Zip => {
            let DecodeStep { pattern, max_bytes, name_charset, .. } = spec.clone();
            Decode::Zip(Unzip::compile("decode", &SplitZip { pattern, max_bytes, name_charset }, compiler))
        }
    }))
}

impl Pure for Decode {
    fn apply(&self, exchange: &mut Exchange) -> Result<(), Failure> {
        match self {
            Self::Gzip(limit) => exchange.set_body(gunzip(&exchange.message, *limit).map_err(of_body)?, ""),
            Self::Base64(limit) => exchange.set_body(base64(&exchange.message, *limit).map_err(of_body)?, ""),
            Self::Multipart(limit) => multipart(exchange, *limit)?,
            Self::Zip(unzip) => {
                let (file, others) = unzip.one_and_others(&exchange.message).map_err(of_body)?;
                exchange.attachments.add(others)?;
                exchange.set_file(file);
            }
        }
        Ok(())
    }
}

/// Whether or not `Content-Encoding` says gzip too.
fn gunzip(message: &Message, limit: usize) -> Result<Bytes, String> {
    let mut packed = Message::new(message.body());
    if !packed.body().starts_with(GZIP) {
        return Err("is not a gzip file".to_owned());
    }
    packed.set_header("Content-Encoding", "gzip").expect("the name is ASCII");
    let size = Compression::of(&packed).and_then(|gzip| gzip.size(&packed.body(), limit));
    let room = reserve(size.ok_or_else(|| too_large(limit))?)?;
    Ok(counted(data::unpacked(&packed).map_err(|_| "is a gzip file that is damaged or cut off")?, vec![room]))
}

/// Takes line breaks, the alphabet for URLs, and missing padding.
fn base64(message: &Message, limit: usize) -> Result<Bytes, String> {
    let _room = reserve(3 * message.size())?;
    let mut letters = data::decode(message, None)?.as_bytes().to_vec();
    letters.retain(|letter| !letter.is_ascii_whitespace());
    while letters.pop_if(|letter| *letter == b'=').is_some() {}
    for letter in &mut letters {
        *letter = match *letter {
            b'-' => b'+',
            b'_' => b'/',
            other => other,
        };
    }
    let bytes = BASE64_STANDARD_NO_PAD.decode(letters).map_err(|_| "is not base64")?;
    if bytes.len() > limit { Err(too_large(limit)) } else { Ok(bytes.into()) }
}

fn multipart(exchange: &mut Exchange, limit: usize) -> Result<(), Failure> {
    let mut root = exchange.message.clone();
    let size = Compression::of(&root).map_or(Some(root.size()), |it| it.size(&root.body(), limit));
    let _room = size.ok_or_else(|| too_large(limit)).and_then(reserve).map_err(of_body)?;
    let (name, files) = attachments::unpack(&mut root).map_err(of_body)?;
    if files.iter().map(|file| file.content.len()).sum::<usize>() + root.body().len() > limit {
        return Err(of_body(too_large(limit)));
    }
    exchange.attachments.add(files)?;
    exchange.set_body(root.body(), &root.header_text("Content-Type").unwrap_or_default());
    let name = name.map(|name| ("FileName", base_name(&name).to_owned()));
    let encoding = root.header_text("Content-Encoding").map(|encoding| ("Content-Encoding", encoding));
    name.into_iter().chain(encoding).try_for_each(|(header, value)| exchange.set_header(header, &value.into()))
}
