//! The actions that pack and unpack a body, and those that work on attachments.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::{Action, SecretRef};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Packing {
    Gzip,
    Zip,
    Base64,
    Multipart,
    Pgp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct EncodeStep {
    /// What the body becomes. zip and multipart take in the attachments.
    #[serde(rename = "as")]
    pub packing: Packing,
    /// zip, multipart: the body's name inside, with ${ }. Default for zip: the header FileName.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_name: Option<String>,
    /// pgp: encrypt for each key in the Secret's publicKey.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypt: Option<SecretRef>,
    /// pgp: sign with the Secret's privateKey, and its passphrase if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign: Option<SecretRef>,
    /// pgp: write ASCII armor instead of binary.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub armor: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DecodeStep {
    /// What the body is. One file of a zip or multipart becomes the body, and the others attachments.
    #[serde(rename = "as")]
    pub packing: Packing,
    /// The most that it may unpack to. Default 64 MiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 67_108_864))]
    pub max_bytes: Option<u32>,
    /// zip: the name of the file that becomes the body. * matches any text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// zip: the charset of names that are not UTF-8. Default: code page 437.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_charset: Option<String>,
    /// pgp: decrypt with the Secret's privateKey, and its passphrase if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decrypt: Option<SecretRef>,
    /// pgp: demand a signature by a key in the Secret's publicKey.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<SecretRef>,
    /// pgp: instead of verify, take a message from anyone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_verify: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SplitZip {
    /// Only the files with such a name. * matches any text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// The most that they may unpack to together. Default 64 MiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 67_108_864))]
    pub max_bytes: Option<u32>,
    /// The charset of names that are not UTF-8. Default: code page 437.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_charset: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetAttachment {
    /// Text with ${ }. It replaces an attachment of the same name.
    pub name: String,
    /// Text with ${ }. One ${ } alone keeps its bytes. Default: the body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// Default: that of the body that is its content, or else by the name's ending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
}

impl Action {
    /// That of an `encode` or a `decode`.
    pub fn packing(&self) -> Option<Packing> {
        match self {
            Self::Encode(step) => Some(step.packing),
            Self::Decode(step) => Some(step.packing),
            _ => None,
        }
    }
}
