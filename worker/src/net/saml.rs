//! The OAuth2 SAML bearer grant (RFC 7522), with an assertion that the worker signs itself.
//!
//! The XML is written in its exclusive canonical form, so what is signed is the text as it stands: attributes are in
//! alphabetical order, no element is written as empty, and nothing stands between elements.

use aws_lc_rs::{
    digest::{SHA256, digest},
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use weir_engine::spec::SamlBearer;

use crate::Secrets;

const SAML: &str = "urn:oasis:names:tc:SAML:2.0";
const SIGNATURE: &str = "http://www.w3.org/2000/09/xmldsig#";
const CANONICAL: &str = "http://www.w3.org/2001/10/xml-exc-c14n#";
/// Before and after now, for clocks that differ.
const VALIDITY: SignedDuration = SignedDuration::from_mins(5);

/// The fields of the token request, but for its scopes.
pub fn grant(
    spec: &SamlBearer,
    (client_id, private_key): &(String, String),
    secrets: &Secrets,
) -> Result<Vec<(&'static str, String)>, String> {
    let secret = &spec.secret_name;
    let unreadable = |_| format!("certificate in Secret {secret} is not PEM");
    let certificate = secrets.optional(secret, "certificate").map(|pem| CertificateDer::from_pem_slice(&pem));
    let certificate = certificate.transpose().map_err(unreadable)?;
    let id = format!("_{}", uuid::Uuid::new_v4().simple());
    let (start, rest) = assertion(spec, client_id, &id);
    let signature = signature(&id, &format!("{start}{rest}"), private_key, certificate.as_deref());
    let signature = signature.ok_or_else(|| {
        format!("privateKey in Secret {secret} is not an RSA key of 2048 bits or more, as PEM with no passphrase")
    })?;
    // SuccessFactors takes plain base64, and not the alphabet that the RFC asks for.
    let base64 = if spec.company_id.is_some() { &BASE64_STANDARD } else { &BASE64_URL_SAFE_NO_PAD };
    let assertion = base64.encode(format!("{start}{signature}{rest}"));
    secrets.note_token(&assertion);
    let mut fields = vec![
        ("grant_type", "urn:ietf:params:oauth:grant-type:saml2-bearer".to_owned()),
        ("client_id", client_id.clone()),
        ("assertion", assertion),
    ];
    fields.extend(spec.company_id.clone().map(|company| ("company_id", company)));
    fields.extend(secrets.text(secret, "clientSecret").ok().map(|value| ("client_secret", value)));
    Ok(fields)
}

/// What comes before its signature, and what comes after.
fn assertion(spec: &SamlBearer, client_id: &str, id: &str) -> (String, String) {
    let now = Timestamp::now();
    let [from, now, until] = [now - VALIDITY, now, now + VALIDITY].map(|time| format!("{time:.0}"));
    let usual_audience = if spec.company_id.is_some() { "www.successfactors.com" } else { &spec.token_url };
    let audience = text(spec.audience.as_deref().unwrap_or(usual_audience));
    let (issuer, user) = (text(spec.issuer.as_deref().unwrap_or(client_id)), text(&spec.user));
    let recipient = spec.token_url.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;");
    let api_key = spec.company_id.as_ref().map(|_| {
        format!(
            "<saml2:AttributeStatement><saml2:Attribute Name=\"api_key\"><saml2:AttributeValue>{}\
            </saml2:AttributeValue></saml2:Attribute></saml2:AttributeStatement>",
            text(client_id)
        )
    });
    let start = format!(
        "<saml2:Assertion xmlns:saml2=\"{SAML}:assertion\" ID=\"{id}\" IssueInstant=\"{now}\" Version=\"2.0\">\
        <saml2:Issuer>{issuer}</saml2:Issuer>"
    );
    let rest = format!(
        "<saml2:Subject>\
        <saml2:NameID Format=\"urn:oasis:names:tc:SAML:1.1:nameid-format:unspecified\">{user}</saml2:NameID>\
        <saml2:SubjectConfirmation Method=\"{SAML}:cm:bearer\">\
        <saml2:SubjectConfirmationData NotOnOrAfter=\"{until}\" Recipient=\"{recipient}\">\
        </saml2:SubjectConfirmationData></saml2:SubjectConfirmation></saml2:Subject>\
        <saml2:Conditions NotBefore=\"{from}\" NotOnOrAfter=\"{until}\"><saml2:AudienceRestriction>\
        <saml2:Audience>{audience}</saml2:Audience></saml2:AudienceRestriction></saml2:Conditions>\
        <saml2:AuthnStatement AuthnInstant=\"{now}\" SessionIndex=\"{id}\"><saml2:AuthnContext>\
        <saml2:AuthnContextClassRef>{SAML}:ac:classes:PreviousSession</saml2:AuthnContextClassRef>\
        </saml2:AuthnContext></saml2:AuthnStatement>{}</saml2:Assertion>",
        api_key.unwrap_or_default()
    );
    (start, rest)
}

/// `None` if the key cannot sign.
fn signature(id: &str, assertion: &str, private_key: &str, certificate: Option<&[u8]>) -> Option<String> {
    let key = match PrivateKeyDer::from_pem_slice(private_key.as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok()?,
        other => RsaKeyPair::from_pkcs8(other.secret_der()).ok()?,
    };
    let hash = BASE64_STANDARD.encode(digest(&SHA256, assertion.as_bytes()));
    let info = format!(
        "<ds:SignedInfo xmlns:ds=\"{SIGNATURE}\">\
        <ds:CanonicalizationMethod Algorithm=\"{CANONICAL}\"></ds:CanonicalizationMethod>\
        <ds:SignatureMethod Algorithm=\"http://www.w3.org/2001/04/xmldsig-more#rsa-sha256\"></ds:SignatureMethod>\
        <ds:Reference URI=\"#{id}\"><ds:Transforms>\
        <ds:Transform Algorithm=\"{SIGNATURE}enveloped-signature\"></ds:Transform>\
        <ds:Transform Algorithm=\"{CANONICAL}\"></ds:Transform></ds:Transforms>\
        <ds:DigestMethod Algorithm=\"http://www.w3.org/2001/04/xmlenc#sha256\"></ds:DigestMethod>\
        <ds:DigestValue>{hash}</ds:DigestValue></ds:Reference></ds:SignedInfo>"
    );
    let mut value = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), info.as_bytes(), &mut value).ok()?;
    let key_info = certificate.map(|der| {
        let der = BASE64_STANDARD.encode(der);
        format!("<ds:KeyInfo><ds:X509Data><ds:X509Certificate>{der}</ds:X509Certificate></ds:X509Data></ds:KeyInfo>")
    });
    Some(format!(
        "<ds:Signature xmlns:ds=\"{SIGNATURE}\">{info}<ds:SignatureValue>{}</ds:SignatureValue>{}</ds:Signature>",
        BASE64_STANDARD.encode(value),
        key_info.unwrap_or_default()
    ))
}

fn text(value: &str) -> String {
    value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
