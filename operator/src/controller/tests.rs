use std::sync::mpsc;

use clap::Parser;
use serde_json::{Value, json};

use super::*;
use crate::{fetch::CachedResource, validate::ValidationError};

/// One flow, and what the controller takes it through.
struct Fixture {
    id: Id,
    cache: Cache,
    settings: Settings,
    validator: Validator,
    state: FlowState,
    now: Timestamp,
}

impl Fixture {
    fn new() -> Self {
        Self {
            id: Id::new("n", "f"),
            cache: Cache::default(),
            settings: Settings::parse_from(["", "--worker-image=weir", "--lease-namespace=n", "--identity=i"]),
            validator: no_config_maps(),
            state: FlowState::new("uid"),
            now: Timestamp::now(),
        }
    }

    fn edit(&mut self, generation: i64, mut spec: Value) {
        spec["from"] = json!({"timer": {"interval": "1s"}});
        let object = json!({"metadata": {"name": "f", "uid": "uid", "generation": generation}, "spec": spec});
        let flow = CachedResource::from_object(&serde_json::from_value(object).unwrap());
        self.cache.flows.put((self.id.clone(), "f".into()), flow);
    }

    /// The action, in a few words.
    fn reconcile(&mut self) -> Option<String> {
        let context = FlowContext::new(&self.cache, &self.settings, &self.id, self.now).unwrap();
        self.state.validate(&context, &mut self.validator);
        self.state.demand = self.state.assess(&context, &Poller::new().0);
        self.state.grant = Grant::in_full(&self.state.demand);
        Some(match self.state.decide(&context, &Metrics::default()).0? {
            Action::Apply(_) => "apply".to_owned(),
            Action::Report(status, _) => format!("{:?}: {}", status.poll.unwrap().status, status.summary.message),
        })
    }

    async fn finish_validation(&mut self) {
        self.state.finish_validation(self.validator.next().await.unwrap());
    }
}

fn no_config_maps() -> Validator {
    Validator::new(Arc::new(|_| Ok(None)))
}

fn script(source: &str) -> Value {
    json!({"steps": [{"script": {"source": source}}]})
}

#[tokio::test]
async fn nothing_is_applied_or_reported_until_the_latest_edit_is_validated() {
    let mut fixture = Fixture::new();
    fixture.edit(1, script("let a = 1"));
    assert_eq!(fixture.reconcile(), None);
    fixture.edit(2, script("let a = ("));
    fixture.finish_validation().await;
    assert_eq!(fixture.reconcile(), None);
    fixture.finish_validation().await;
    assert!(fixture.reconcile().unwrap().starts_with("Failed: spec.steps[0].script"));

    fixture.edit(3, script("let a = 2"));
    assert_eq!(fixture.reconcile(), None);
    fixture.finish_validation().await;
    assert_eq!(fixture.reconcile().unwrap(), "apply");
}

#[tokio::test]
async fn a_malformed_handler_is_reported_and_its_flow_can_be_suspended() {
    let mut fixture = Fixture::new();
    fixture.edit(1, json!({"steps": [{"stop": {}}], "onError": [{"stpo": {}}], "suspend": true}));
    let status = fixture.reconcile().unwrap();
    assert_eq!(status, "Suspended: spec.onError[0].stpo: there is no field stpo; did you mean stop?");
}

#[tokio::test]
async fn a_config_map_that_cannot_be_read_is_reported_and_read_again() {
    let mut fixture = Fixture::new();
    fixture.validator.reader = Arc::new(|_| Err("no answer".to_owned()));
    fixture.edit(1, json!({"steps": [{"script": {"configMap": "scripts", "key": "a.js"}}]}));
    // The first validation finds out which ConfigMaps count among the inputs.
    for _ in 0..2 {
        assert_eq!(fixture.reconcile(), None);
        fixture.finish_validation().await;
    }
    assert_eq!(fixture.reconcile().unwrap(), "Failed: cannot read ConfigMap scripts: no answer");

    let content = || [("a.js".to_owned(), "let a = 1")].into_iter().collect();
    fixture.validator.reader =
        Arc::new(move |_| Ok(Some(crate::copies::Source { content: content(), is_guarded: false })));
    fixture.now += jiff::SignedDuration::from_secs(5);
    assert_eq!(fixture.reconcile(), None);
    fixture.finish_validation().await;
    assert_eq!(fixture.reconcile().unwrap(), "apply");
}

#[tokio::test]
async fn a_slow_validation_holds_up_no_other() {
    let validation = |name: &str| Validation {
        flow: Id::new("n", name),
        inputs: String::new(),
        config_maps: BTreeSet::new(),
        result: Err(ValidationError::Invalid(String::new())),
    };
    let mut validator = no_config_maps();
    let (release, released) = mpsc::channel();
    validator.start(move || released.recv().map(|()| validation("slow")).unwrap());
    validator.start(move || validation("quick"));
    assert_eq!(validator.next().await.unwrap().flow.name, "quick");
    release.send(()).unwrap();
    assert_eq!(validator.next().await.unwrap().flow.name, "slow");
}
