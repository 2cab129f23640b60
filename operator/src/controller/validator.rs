//! Validates flows on threads of their own. Compiling a script can take seconds, which must not delay other flows.

use std::{collections::BTreeSet, sync::Arc, thread};

use tokio::{
    sync::{Semaphore, oneshot},
    task::JoinSet,
};

use crate::{
    copies::Reader,
    fetch::Id,
    validate::{ValidFlow, ValidationError},
};

/// Two, so that one slow flow holds up no other. Compiling a script may take 64 MiB of the operator's 256.
const THREADS: usize = 2;
/// As much as the main thread of `weir check` has, so that both accept the same nesting.
const STACK_BYTES: usize = 8 << 20;

pub struct Validation {
    pub flow: Id,
    /// The digest of what was validated.
    pub inputs: String,
    /// The names of those that it looked for.
    pub config_maps: BTreeSet<String>,
    pub result: Result<ValidFlow, ValidationError>,
}

pub struct Validator {
    pub reader: Reader,
    threads: Arc<Semaphore>,
    tasks: JoinSet<Validation>,
}

impl Validator {
    pub fn new(reader: Reader) -> Self {
        Self { reader, threads: Arc::new(Semaphore::new(THREADS)), tasks: JoinSet::new() }
    }

    pub fn start(&mut self, validate: impl FnOnce() -> Validation + Send + 'static) {
        let threads = self.threads.clone();
        self.tasks.spawn(async move {
            let _permit = threads.acquire().await.expect("the semaphore is never closed");
            let (sender, validation) = oneshot::channel();
            // Not tokio's blocking pool, whose stacks are smaller and whose threads the operator would wait for at exit.
            let thread = thread::Builder::new().name("validate".to_owned()).stack_size(STACK_BYTES);
            thread.spawn(move || drop(sender.send(validate()))).expect("a thread can be started");
            validation.await.expect("a panic ends the process")
        });
    }

    /// `None` if no validation is under way.
    pub async fn next(&mut self) -> Option<Validation> {
        Some(self.tasks.join_next().await?.expect("a task ends only by returning"))
    }
}
