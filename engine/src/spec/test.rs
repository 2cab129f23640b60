//! The FlowTest, which `weir test` runs. It is never applied to a cluster.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, Tree, Values};

/// Unit tests of one flow: messages in, mocked calls, expected results.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TestSpec {
    /// The name of an IntegrationFlow.
    pub flow: String,
    /// Each starts at time 0, with empty stores.
    #[schemars(length(min = 1))]
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Case {
    /// What the case shows.
    pub name: String,
    /// They arrive together, and run one at a time.
    #[schemars(length(min = 1))]
    pub messages: Vec<TestMessage>,
    /// Answers in turn, by a step's name or path. The last repeats. A step with none succeeds.
    #[serde(default)]
    pub mocks: BTreeMap<String, Vec<Mock>>,
    /// What must become of each batch of an aggregate step, in order. Left out: each is done.
    pub batches: Option<Vec<Expected>>,
    /// Every call that must be made, in order. Left out: calls are not checked.
    pub calls: Option<Vec<ExpectedCall>>,
}

/// YAML that was turned into JSON text as its file was read, so that its numbers keep their digits.
#[derive(Clone, Debug, Deserialize)]
pub struct JsonText(pub String);

/// Declares a type that has a body and headers. Serde's `flatten` would let misspelt fields pass.
macro_rules! with_content {
    ($name:ident { $($own:tt)* }) => {
        #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            $($own)*
            /// The body, as text.
            pub body: Option<String>,
            /// The body, as JSON.
            #[schemars(with = "Option<Tree>")]
            pub json: Option<JsonText>,
            /// Headers. Where they are expected, others may be there too, and null means absent.
            #[serde(default)]
            pub headers: Values,
        }
    };
}

with_content!(TestMessage {
    /// The body, as base64 of its bytes.
    pub base64: Option<String>,
    /// Named parts beside the body.
    #[serde(default)]
    pub attachments: Vec<TestAttachment>,
    /// What must become of it. Default: it is done.
    #[serde(default)]
    pub expect: Expected,
});

with_content!(Mock {
    /// The HTTP status. Default 200.
    #[schemars(range(min = 100, max = 599))]
    pub status: Option<u16>,
    /// Give no answer, and fail in this way.
    pub fail: Option<MockFailure>,
    /// How many calls get this answer. Default 1.
    #[schemars(range(min = 1))]
    pub times: Option<u32>,
    /// Instead of times: every call before this time gets it.
    pub until: Option<Duration>,
});

with_content!(Expected {
    /// Default done.
    pub outcome: Option<TestOutcome>,
    /// The attempts that counted.
    pub attempts: Option<u32>,
    /// When the outcome was reached. Jitter is left out.
    pub at: Option<Duration>,
    /// Text that the last error holds.
    pub error: Option<String>,
    /// The status that an http or soap source answers with. The body and headers are then the answer's.
    pub status: Option<u16>,
    /// All attachments, in their order. Left out: they are not checked.
    pub attachments: Option<Vec<TestAttachment>>,
    /// Properties as the last step left them. Others may be there too, and null means absent.
    #[serde(default)]
    pub properties: Values,
    /// Texts that the body holds.
    #[serde(default)]
    pub contains: Vec<String>,
});

with_content!(ExpectedCall {
    /// The step's name, or its path: steps[0], processes.invoice[1].
    pub step: String,
    /// This many such calls in a row. Default 1.
    #[schemars(range(min = 1, max = 100_000))]
    pub times: Option<u32>,
    /// When the first of them is made.
    pub at: Option<Duration>,
    /// The HTTP method.
    pub method: Option<String>,
    /// The URL, the queue, the topic, a mail's recipients joined by commas, or STORE/ID.
    pub to: Option<String>,
    /// All attachments, in their order. Left out: they are not checked.
    pub attachments: Option<Vec<TestAttachment>>,
    /// A mail's subject.
    pub subject: Option<String>,
    /// Texts that the body holds.
    #[serde(default)]
    pub contains: Vec<String>,
});

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TestAttachment {
    /// Its name.
    pub name: String,
    /// Its content, as text.
    pub body: Option<String>,
    /// Its content, as base64 of its bytes.
    pub base64: Option<String>,
    /// Its content type.
    pub content_type: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MockFailure {
    Outage,
    Ordinary,
    Permanent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TestOutcome {
    Done,
    Duplicate,
    Handled,
    Exhausted,
    Waiting,
}
