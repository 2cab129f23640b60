//! What becomes of a flow's objects once other flows call it.

use super::{Reconciler, Write, delete};
use crate::{
    fetch::{Deployment, PlanConfigMap},
    validate::ValidFlow,
};

impl Reconciler<'_> {
    /// A called flow has no objects. One that had workers before an edit loses them, with every way in.
    pub fn removals(&self, valid: &ValidFlow) -> Vec<Write> {
        let mut writes = Vec::from_iter(self.deployment().map(|_| delete::<Deployment>(&self.id.name)));
        writes.extend(self.exposure(valid));
        writes.extend(self.budget(0));
        writes.extend(self.delete_unused(None));
        if self.pods.is_empty() {
            writes.extend(self.cache.plans.under(self.id).map(|(name, _)| delete::<PlanConfigMap>(name)));
        }
        writes
    }
}
