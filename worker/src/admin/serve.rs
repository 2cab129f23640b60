//! The requests over HTTP. There is no login: the port is on loopback, and the socket is its owner's alone.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use axum::{
    Json, Router,
    body::Body,
    extract::DefaultBodyLimit,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
    routing::post,
};
use futures::{Stream, StreamExt, stream};
use tokio::{net::UnixListener, time::timeout};

use super::{Answer, LARGEST_REQUEST, PATH, Request, Responder};
use crate::Flow;

/// An empty line after this much silence shows each end that the other is still there.
const HEARTBEAT: Duration = Duration::from_secs(2);
const SOCKETS: &str = "admin";

pub fn routes(flows: Vec<Arc<Flow>>) -> Router {
    let ask = async move |Json(request): Json<Request>| match flows
        .iter()
        .find(|it| it.plan.name == request.flow && it.plan.namespace == request.namespace)
    {
        Some(flow) => respond(Responder::default().answer(flow.clone(), request)),
        None => respond(stream::iter([Answer::Failed(format!("this worker does not run {}", request.flow))])),
    };
    Router::new().route(PATH, post(ask)).layer(DefaultBodyLimit::max(LARGEST_REQUEST))
}

/// One answer on each line, as fast as the reader takes them.
pub fn respond(answers: impl Stream<Item = Answer> + Send + 'static) -> Response {
    let chunks = stream::unfold(answers.ready_chunks(16).boxed(), async |mut batches| {
        let mut chunk = Vec::new();
        match timeout(HEARTBEAT, batches.next()).await {
            Ok(batch) => batch?.iter().for_each(|answer| {
                serde_json::to_writer(&mut chunk, answer).expect("an answer's maps have text keys");
                chunk.push(b'\n');
            }),
            Err(_) => chunk.push(b'\n'),
        }
        Some((io::Result::Ok(chunk), batches))
    });
    ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(chunks)).into_response()
}

/// This process's socket in a state folder. It is removed when this is dropped.
pub struct Socket(PathBuf);

impl Socket {
    pub fn serve(state: &Path, flows: Vec<Arc<Flow>>) -> io::Result<Self> {
        fs::create_dir_all(state)?;
        DirBuilder::new().recursive(true).mode(0o700).create(state.join(SOCKETS))?;
        // A process that was killed leaves its socket behind.
        for socket in sockets(state) {
            let connected = std::os::unix::net::UnixStream::connect(&socket);
            if connected.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
                let _ = fs::remove_file(socket);
            }
        }
        let path = state.join(SOCKETS).join(std::process::id().to_string());
        tokio::spawn(axum::serve(UnixListener::bind(&path)?, routes(flows)).into_future());
        Ok(Self(path))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Of every `weir run` that uses this state folder.
pub fn sockets(state: &Path) -> Vec<PathBuf> {
    let mut sockets: Vec<_> =
        state.join(SOCKETS).read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
    sockets.sort();
    sockets
}
