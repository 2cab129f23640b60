//! Any body reads as CSV, whole or in pieces, as JSON, as XML, as SOAP, as a form, as a zip and with attachments, or gives an error.

#![no_main]

use weir_engine::{
    message::Message,
    program::{
        Exchange,
        data::{
            archive,
            csv::{Dialect, Pieces},
            soap::{Element, Envelope},
        },
    },
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (message, dialect) = (Message::new(bytes.to_vec()), Dialect::default());
    dialect.read(&message).into_iter().flatten().for_each(drop);
    let mut pieces = Pieces::new(&dialect);
    let _ = bytes.chunks(16).chain([&[][..]]).try_for_each(|piece| pieces.feed(piece).map(|rows| rows.for_each(drop)));

    let encodings = ["gzip", "deflate", "br", "zstd"].map(|name| ("Content-Encoding", name));
    let types = ["multipart/form-data; boundary=b", "application/x-www-form-urlencoded"].map(|it| ("Content-Type", it));
    let bundle = ("Content-Type", "multipart/vnd.weir.attachments; boundary=b");
    for (name, value) in encodings.into_iter().chain(types).chain([bundle]) {
        let mut labelled = message.clone();
        labelled.set_header(name, value).expect("it is ASCII");
        let _ = Exchange::new(labelled, 1).content().form();
    }

    let _ = archive::read(bytes, 1 << 20, None, |_| true);
    let exchange = Exchange::new(message, 1);
    let _ = (exchange.content().json(), exchange.content().xml());
    if let Some(envelope) =
        exchange.content().tree().ok().and_then(|xml| Envelope::open(Element::root(xml.document())?))
    {
        let _ = (envelope.payload(), envelope.header(), envelope.fault());
    }
});
