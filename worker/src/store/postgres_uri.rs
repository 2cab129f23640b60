//! The URI that sqlx gets for PostgreSQL: the Secret's, with a CA and a way through the default proxy.

use std::{fs, io, path::Path};

use percent_encoding::{NON_ALPHANUMERIC, PercentEncode, percent_encode};
use sqlx::{Error, postgres::PgConnectOptions};
use weir_engine::failure::Failure;

use crate::{
    Secrets,
    digest::{digest, hex},
    net::{self, Address, DEFAULTS, Dialer},
};

pub fn from_secret(secret: &str, secrets: &Secrets, state: &Path) -> Result<String, Failure> {
    let uri = secrets.text(secret, "uri")?;
    let uri = uri.trim_start_matches('\u{feff}').trim();
    if !uri.starts_with("postgres://") && !uri.starts_with("postgresql://") {
        return Err(Failure::outage(format!("uri in Secret {secret} does not begin with postgres://")));
    }
    // A CA that is there for every connection does not say that this server speaks TLS.
    let (ca, mode) = match (secrets.optional(secret, "ca.crt"), &DEFAULTS.tls) {
        (Some(own), _) => (own, "sslmode=verify-full&"),
        (None, Some(tls)) => (secrets.bytes(&tls.ca_secret_name, "ca.crt")?, ""),
        (None, None) => return Ok(uri.to_owned()),
    };
    // sqlx wants a file. It is named after its content, so a new CA makes a new URI.
    let file = state.join(format!("ca-{}.crt", hex(&digest([&ca])[..8])));
    if !file.exists() {
        let draft = file.with_extension(std::process::id().to_string());
        let written =
            fs::create_dir_all(state).and_then(|()| fs::write(&draft, &ca)).and_then(|()| fs::rename(draft, &file));
        written.map_err(|error| Failure::outage(format!("cannot write {}: {error}", file.display())))?;
    }
    // The URI's own parameters come last, and so win.
    let (start, parameters) = uri.split_once('?').unwrap_or((uri, ""));
    Ok(format!("{start}?{mode}sslrootcert={}&{parameters}", in_uri(&file)))
}

/// The URI for one connection. Through a proxy it keeps its host, which the server's certificate must name.
pub async fn routed(uri: &str, secrets: &Secrets) -> Result<String, Error> {
    let options: PgConnectOptions = uri.parse()?;
    let server = Address::new(options.get_host(), options.get_port());
    if options.get_socket().is_some() || DEFAULTS.proxy_for(&server.host).is_none() {
        return Ok(uri.to_owned());
    }
    let tunnel = Dialer::new(None, None, None, secrets).connect(&server, false).await.map_err(io::Error::other)?;
    let (relay, separator) = (net::relay(tunnel).await?, if uri.contains('?') { '&' } else { '?' });
    Ok(format!("{uri}{separator}hostaddr={}&port={}", relay.ip(), relay.port()))
}

pub fn in_uri(path: &Path) -> PercentEncode<'_> {
    percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC)
}
