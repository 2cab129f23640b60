//! What `weir run` allows, but a pod does not.

use super::Plan;
use crate::{
    problem::Problem,
    status::{ADMIN_PORT, STATUS_PORT},
};

impl Plan {
    pub fn problems_in_a_cluster(&self) -> Vec<Problem> {
        let from = &self.flow.from;
        let taken = from.port().filter(|port| [STATUS_PORT, ADMIN_PORT].contains(port)).map(|port| {
            let cause = format!("{port} is taken: workers keep {STATUS_PORT} and {ADMIN_PORT} for themselves");
            Problem::new(format!("spec.from.{}.port", from.key()), cause)
        });
        self.flow.missing_store().into_iter().chain(taken).collect()
    }
}
