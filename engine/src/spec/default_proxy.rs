//! The proxy for connections that name none, and the hosts that are reached without it.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Proxy;
use crate::problem::Problem;

/// No proxy outside the pod or the cluster could reach these.
const ALWAYS_DIRECT: [&str; 5] = ["localhost", "127.0.0.0/8", "::1", "svc", "cluster.local"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DefaultProxy {
    /// socks5://host:port, or http://host:port for HTTP CONNECT.
    #[schemars(length(max = 2048), pattern("^(socks5|http)://[^/@]+/?$"))]
    pub url: String,
    /// A Secret with the proxy's username and password.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub secret_name: Option<String>,
    /// Domains, addresses and ranges to reach directly; * for all. Loopback, names with no dot, .svc and .cluster.local always are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub no_proxy: Vec<String>,
}

impl DefaultProxy {
    pub fn proxy(&self) -> Proxy {
        Proxy { url: self.url.clone(), secret_name: self.secret_name.clone(), oauth2: None, location_id: None }
    }

    /// `host` is a name, or an IP address without brackets. A name is not looked up.
    pub fn serves(&self, host: &str) -> bool {
        let (host, address) = (host.trim_end_matches('.').to_ascii_lowercase(), host.parse::<IpAddr>().ok());
        let covers = |hosts: Hosts| match (hosts, address) {
            (Hosts::All, _) => true,
            (Hosts::Range { start, bits }, Some(address)) => {
                start.is_ipv4() == address.is_ipv4()
                    && (left_aligned(start) ^ left_aligned(address)).leading_zeros() >= bits
            }
            (Hosts::Domain(domain), None) => {
                host.strip_suffix(domain.as_str()).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }
            _ => false,
        };
        let direct = ALWAYS_DIRECT.into_iter().chain(self.no_proxy.iter().map(String::as_str));
        (address.is_some() || host.contains('.')) && !direct.filter_map(Hosts::parse).any(covers)
    }

    pub fn problems(&self) -> Vec<Problem> {
        let unreadable = self.no_proxy.iter().enumerate().filter(|(_, entry)| Hosts::parse(entry).is_none());
        let problem = |(index, entry): (usize, &String)| {
            let cause = format!("{entry:?} is not a domain, an IP address or a range like 10.0.0.0/8, with no port");
            Problem::new(format!("noProxy[{index}]"), cause)
        };
        self.proxy().problem().into_iter().chain(unreadable.map(problem)).collect()
    }
}

/// An entry of `noProxy`.
enum Hosts {
    All,
    Range {
        start: IpAddr,
        bits: u32,
    },
    /// With its subdomains.
    Domain(String),
}

impl Hosts {
    fn parse(entry: &str) -> Option<Self> {
        let (first, bits) = entry.split_once('/').map_or((entry, None), |(first, bits)| (first, Some(bits)));
        if let Ok(start) = first.trim_matches(['[', ']']).parse::<IpAddr>() {
            let most = if start.is_ipv4() { 32 } else { 128 };
            let bits = bits.map_or(Some(most), |bits| bits.parse().ok()).filter(|bits| *bits <= most)?;
            return Some(Self::Range { start, bits });
        }
        if entry == "*" {
            return Some(Self::All);
        }
        let domain = entry.strip_prefix("*.").unwrap_or(entry).trim_matches('.');
        let is_name = domain.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
            && domain.bytes().any(|byte| byte.is_ascii_alphabetic());
        is_name.then(|| Self::Domain(domain.to_ascii_lowercase()))
    }
}

fn left_aligned(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    }
}
