//! The CA and the proxy for connections that name none. They come from the environment, which the operator sets.

use std::{env, sync::LazyLock};

use weir_engine::spec::{DefaultProxy, Tls};

pub static DEFAULTS: LazyLock<Defaults> = LazyLock::new(Defaults::from_environment);

pub struct Defaults {
    pub tls: Option<Tls>,
    pub proxy: Option<DefaultProxy>,
}

impl Defaults {
    fn from_environment() -> Self {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let direct = variable("WEIR_NO_PROXY").unwrap_or_default();
        let no_proxy = direct.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(str::to_owned).collect();
        let secret_name = variable("WEIR_PROXY_SECRET");
        Self {
            tls: variable("WEIR_CA_SECRET").map(|ca_secret_name| Tls { ca_secret_name }),
            proxy: variable("WEIR_PROXY").map(|url| DefaultProxy { url, secret_name, no_proxy }),
        }
    }

    pub fn check(&self) -> anyhow::Result<()> {
        let Some(problem) = self.proxy.iter().flat_map(DefaultProxy::problems).next() else { return Ok(()) };
        let variable = if problem.field == "url" { "WEIR_PROXY" } else { "WEIR_NO_PROXY" };
        anyhow::bail!("{variable}: {}", problem.cause)
    }

    pub fn proxy_for(&self, host: &str) -> Option<&DefaultProxy> {
        self.proxy.as_ref().filter(|proxy| proxy.serves(host.trim_matches(['[', ']'])))
    }
}
