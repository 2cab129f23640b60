//! `direct`: which of the linked flows a message goes through.

use std::collections::BTreeMap;

use crate::{
    failure::Failure,
    program::{Compiler, Escape, Exchange, Template},
    spec::DirectStep,
    text::is_computed,
};

pub struct Direct {
    address: Template,
    /// Their positions, by address.
    processes: BTreeMap<String, usize>,
}

impl Direct {
    pub fn compile(spec: &DirectStep, compiler: &mut Compiler<'_>) -> Self {
        let field = "direct.allowedAddresses";
        match (is_computed(&spec.address), spec.allowed_addresses.is_empty()) {
            (true, true) => compiler.problem(field, "is required, since the address holds ${ }"),
            (false, false) => compiler.problem(field, "has no effect, since the address holds no ${ }"),
            _ => {}
        }
        let flow = &compiler.plan.flow;
        let position = |name: &str| flow.all_processes().position(|(known, _)| known == name);
        let linked = spec.linked.iter().filter_map(|(address, name)| Some((address.clone(), position(name)?)));
        Self { processes: linked.collect(), address: compiler.template("direct.address", &spec.address, Escape::Plain) }
    }

    pub fn process(&self, exchange: &Exchange) -> Result<usize, Failure> {
        let found = self.processes.get(&*self.address.render(exchange)?).copied();
        found.ok_or_else(|| Failure::permanent("the address is not among direct.allowedAddresses"))
    }
}
