//! TLS settings for both ends, made from Secrets and made again when those change.

use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use rustls::{
    AlertDescription, CertificateError, ClientConfig, ConfigBuilder, ConfigSide, RootCertStore, ServerConfig,
    WantsVerifier, WantsVersions,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use weir_engine::failure::Failure;

use super::Rotating;
use crate::Secrets;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots.into()
});

/// The system's roots, for a library that brings its own TLS.
pub static SYSTEM_ROOTS_PEM: LazyLock<String> = LazyLock::new(|| {
    let mut pem = String::new();
    for root in rustls_native_certs::load_native_certs().certs {
        let lines = Vec::from_iter(root.chunks(48).map(|line| BASE64_STANDARD.encode(line))).join("\n");
        pem += &format!("-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n");
    }
    pem
});

/// The Secrets of one end of a connection, and the settings made from them.
pub struct Endpoint<Config> {
    ca: Option<String>,
    identity: Option<String>,
    secrets: Secrets,
    config: Rotating<Material, Arc<Config>>,
}

#[derive(PartialEq)]
pub(super) struct Material {
    ca: Option<Bytes>,
    identity: Option<(Bytes, Bytes)>,
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl<Config> Endpoint<Config> {
    /// `ca` names a Secret with `ca.crt`, and `identity` one with `tls.crt` and `tls.key`.
    pub fn new(ca: Option<&str>, identity: Option<&str>, secrets: &Secrets) -> Self {
        let (ca, identity) = (ca.map(str::to_owned), identity.map(str::to_owned));
        Self { ca, identity, secrets: secrets.clone(), config: Rotating::default() }
    }

    pub(super) fn material(&self) -> Result<Material, Failure> {
        let pair =
            |name| Ok::<_, Failure>((self.secrets.bytes(name, "tls.crt")?, self.secrets.bytes(name, "tls.key")?));
        Ok(Material {
            ca: self.ca.as_deref().map(|name| self.secrets.bytes(name, "ca.crt")).transpose()?,
            identity: self.identity.as_deref().map(pair).transpose()?,
        })
    }

    fn with_ca(&self, mut roots: RootCertStore, pem: &[u8]) -> Result<Arc<RootCertStore>, Failure> {
        match roots.add_parsable_certificates(certificates(pem)) {
            (0, _) => Err(unusable(&self.ca, "ca.crt", "holds no PEM certificate")),
            _ => Ok(roots.into()),
        }
    }

    fn identity(&self, (chain, key): &(Bytes, Bytes)) -> Result<Identity, Failure> {
        let chain = Some(certificates(chain)).filter(|chain| !chain.is_empty());
        let key = PrivateKeyDer::from_pem_slice(without_bom(key));
        Ok((
            chain.ok_or_else(|| unusable(&self.identity, "tls.crt", "holds no PEM certificate"))?,
            key.map_err(|_| unusable(&self.identity, "tls.key", "holds no unencrypted PEM key"))?,
        ))
    }

    fn mismatch(&self, error: rustls::Error) -> Failure {
        unusable(&self.identity, "tls.key", &format!("cannot be used with its tls.crt: {error}"))
    }
}

impl Endpoint<ClientConfig> {
    pub fn client(&self) -> Result<Arc<ClientConfig>, Failure> {
        self.config.get(self.material()?, |material| {
            let roots = match &material.ca {
                Some(pem) => self.with_ca(RootCertStore::clone(&SYSTEM_ROOTS), pem)?,
                None => SYSTEM_ROOTS.clone(),
            };
            let builder = builder(ClientConfig::builder_with_provider).with_root_certificates(roots);
            let Some(identity) = &material.identity else { return Ok(builder.with_no_client_auth().into()) };
            let (chain, key) = self.identity(identity)?;
            builder.with_client_auth_cert(chain, key).map(Arc::new).map_err(|error| self.mismatch(error))
        })
    }
}

impl Endpoint<ServerConfig> {
    /// With a CA, callers must show a certificate that it signed.
    pub fn server(&self) -> Result<Arc<ServerConfig>, Failure> {
        self.config.get(self.material()?, |material| {
            let verifier = match &material.ca {
                Some(pem) => {
                    WebPkiClientVerifier::builder_with_provider(self.with_ca(RootCertStore::empty(), pem)?, provider())
                        .build()
                        .map_err(|error| unusable(&self.ca, "ca.crt", &format!("cannot be used: {error}")))?
                }
                None => WebPkiClientVerifier::no_client_auth(),
            };
            let identity = material.identity.as_ref().ok_or_else(|| Failure::outage("TLS needs a certificate"))?;
            let (chain, key) = self.identity(identity)?;
            let builder = builder(ServerConfig::builder_with_provider).with_client_cert_verifier(verifier);
            builder.with_single_cert(chain, key).map(Arc::new).map_err(|error| self.mismatch(error))
        })
    }
}

fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

fn builder<Side: ConfigSide>(
    start: fn(Arc<CryptoProvider>) -> ConfigBuilder<Side, WantsVersions>,
) -> ConfigBuilder<Side, WantsVerifier> {
    start(provider()).with_safe_default_protocol_versions().expect("the provider has TLS 1.2 and 1.3")
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(without_bom(pem)).flatten().collect()
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

fn unusable(secret: &Option<String>, key: &str, cause: &str) -> Failure {
    Failure::outage(format!("{key} in Secret {} {cause}", secret.as_deref().unwrap_or_default()))
}

pub(super) fn describe(error: &rustls::Error) -> String {
    use AlertDescription::{BadCertificate, CertificateExpired, CertificateRequired, CertificateUnknown, UnknownCA};
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
    match error {
        InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            "its certificate is not signed by a trusted CA; put that CA in the Secret of tls.caSecretName".to_owned()
        }
        // The library's text holds the present time, which would make each status differ from the last.
        InvalidCertificate(CertificateError::ExpiredContext { .. }) => "its certificate has expired".to_owned(),
        InvalidCertificate(CertificateError::NotValidYetContext { .. }) => {
            "its certificate is not valid yet".to_owned()
        }
        AlertReceived(CertificateRequired) => "it requires a client certificate; set auth.clientCertificate".to_owned(),
        AlertReceived(alert @ (BadCertificate | CertificateExpired | CertificateUnknown | UnknownCA)) => {
            format!("it refused the client certificate ({alert:?})")
        }
        InvalidMessage(_) => "it does not speak TLS on this port".to_owned(),
        other => other.to_string(),
    }
}
