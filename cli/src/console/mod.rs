//! `weir console`: serves the page, and does for it what the other commands do.

mod api;
mod drawing;

use std::{
    net::{Ipv4Addr, SocketAddr},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, anyhow};
use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderName, HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::{
    client::{AdminClient, Location},
    monitor::output,
};

macro_rules! embed {
    ($($kind:literal: $($file:literal)*;)*) => {
        &[$($((concat!("/", $file), $kind, include_str!(concat!("../../console/", $file))),)*)*]
    };
}

/// Path, content type and content.
const FILES: &[(&str, &str, &str)] = embed! {
    "text/html; charset=utf-8": "index.html";
    "image/svg+xml": "icon.svg";
    "text/css": "base.css" "views.css";
    "text/javascript": "api.js" "app.js" "change.js" "chart.js" "compose.js" "connections.js" "content.js" "dom.js"
        "editor.js" "entry.js" "flow.js" "flows.js" "format.js" "history.js" "live.js" "look.js" "messages.js"
        "monitor.js" "pages.js"
        "trace.js";
};

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1; by default, a free one
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    #[command(flatten)]
    at: Location,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let client = AdminClient::open(&args.at).await?;
    client.flows(None).await?;
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, args.port));
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let token = new_token()?;

    let api = api::routes(client.clone()).layer(middleware::from_fn_with_state(Arc::<str>::from(&*token), check_token));
    let mut routes = Router::new().nest("/api", api);
    for &(path, kind, content) in FILES {
        let path = path.strip_suffix("index.html").unwrap_or(path);
        routes = routes.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], content)));
    }
    let routes = routes.layer(middleware::from_fn(check_host));

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    output::note(format!("The console for {} is at this address, until you press Ctrl-C:", client.name));
    output::print(format!("http://{}/#token={token}", listener.local_addr()?))?;
    tokio::select! {
        served = axum::serve(listener, routes) => served?,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    client.close().await;
    Ok(ExitCode::SUCCESS)
}

fn new_token() -> anyhow::Result<String> {
    let mut random = [0; 16];
    let source = rustls::crypto::aws_lc_rs::default_provider().secure_random;
    source.fill(&mut random).map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(format!("{:032x}", u128::from_ne_bytes(random)))
}

/// A page elsewhere can point its own name at 127.0.0.1, but cannot hide that name. Any port passes, for `ssh -L`.
async fn check_host(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
    let mut response = match name {
        "127.0.0.1" | "localhost" => next.run(request).await,
        _ => (StatusCode::FORBIDDEN, "The console answers only as 127.0.0.1 or localhost.").into_response(),
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn check_token(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let given = request.headers().get(header::AUTHORIZATION).and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
    // Every byte is compared, so that the time taken tells nothing.
    let difference = |given: &[u8]| given.iter().zip(token.bytes()).fold(0, |sum, (a, b)| sum | (a ^ b));
    if given.is_some_and(|given| given.len() == token.len() && difference(given) == 0) {
        return next.run(request).await;
    }
    (StatusCode::UNAUTHORIZED, "Open the whole address that weir console printed: it has the token.").into_response()
}
