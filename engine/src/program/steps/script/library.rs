//! What a script is given besides its message: parameters, value maps and modules.

use std::{collections::BTreeMap, sync::Arc};

use rquickjs::{Ctx, Exception, Object, function::Func};

use super::engine::{Thrown, evaluate};
use crate::program::{
    data::json,
    expression::{Scope, ValueMaps},
};

pub struct Library {
    /// As JSON, like `flow`.
    parameters: String,
    flow: String,
    value_maps: Arc<ValueMaps>,
    /// Their code, by file name.
    modules: BTreeMap<String, String>,
}

impl Library {
    pub fn new(scope: &Scope, modules: BTreeMap<String, String>) -> Self {
        let [parameters, flow] = [&scope.parameters, &scope.flow].map(json::to_string);
        Self { parameters, flow, value_maps: scope.value_maps.clone(), modules }
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.modules.values().any(|code| code.contains(text))
    }

    /// The object that the prelude builds its globals from.
    pub fn offer<'js>(&self, js: &Ctx<'js>) -> Result<Object<'js>, String> {
        let unusable = |error: rquickjs::Error| format!("scripts cannot be set up: {error}");
        let modules = Object::new(js.clone()).map_err(unusable)?;
        for (name, code) in &self.modules {
            let module = evaluate(js, as_module(code), name).map_err(|thrown: Thrown| thrown.to_string())?;
            modules.set(name.as_str(), module).map_err(unusable)?;
        }
        let maps = self.value_maps.clone();
        let lookup = move |js: Ctx<'js>, map: String, key: String| match maps.lookup(&map, &key.into()) {
            Ok(found) => Ok(found.map(json::to_string)),
            Err(cause) => Err(Exception::throw_message(&js, &cause)),
        };
        let build = || {
            let library = Object::new(js.clone())?;
            library.set("parameters", self.parameters.as_str())?;
            library.set("flow", self.flow.as_str())?;
            library.set("find", Func::from(lookup))?;
            library.set("modules", modules)?;
            Ok(library)
        };
        build().map_err(unusable)
    }
}

/// CommonJS: the module becomes a function's body, so that its variables too are new for each message.
pub fn as_module(code: &str) -> String {
    format!("(function (module, exports) {{{code}\n}})")
}
