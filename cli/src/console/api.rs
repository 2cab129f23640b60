//! What the page may ask.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use futures::{StreamExt, future::try_join, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_engine::correction::Correction;
use weir_worker::{
    admin::{self, Answer, Job, Scope, TraceQuery},
    observe::{LogQuery, MessageHistory},
};

use super::drawing::Drawing;
use crate::client::{AdminClient, Answers, Flow, Found, Report, Sent, Summary, UNSEEN};

type Here = State<Arc<AdminClient>>;

struct Failed(anyhow::Error);

impl From<anyhow::Error> for Failed {
    fn from(error: anyhow::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failed {
    fn into_response(self) -> Response {
        (StatusCode::BAD_GATEWAY, format!("{:#}", self.0)).into_response()
    }
}

pub fn routes(client: Arc<AdminClient>) -> Router {
    Router::new()
        .route("/overview", post(overview))
        .route("/report", post(report))
        .route("/messages", post(messages))
        .route("/history", post(history))
        .route("/job", post(job))
        .route("/stop", post(stop))
        .route("/send", post(send))
        .route("/trace", post(trace))
        .layer(DefaultBodyLimit::max(admin::LARGEST_REQUEST))
        .with_state(client)
}

#[derive(Serialize)]
struct Drawn {
    #[serde(flatten)]
    summary: Summary,
    #[serde(flatten)]
    drawing: Drawing,
    ordered: bool,
    synchronous: bool,
}

async fn overview(State(client): Here) -> Result<Json<Value>, Failed> {
    let (flows, brokers) = try_join(client.flows(None), client.brokers()).await?;
    let absence = client.operator_absence().await;
    let drawn = |mut flow: Flow| {
        absence.iter().for_each(|absence| flow.summary.without_operator(absence));
        flow.summary.notes.extend(flow.unseen.then(|| UNSEEN.to_owned()));
        let (ordered, synchronous) = (flow.spec.is_ordered(), !flow.spec.retries());
        Drawn { ordered, synchronous, drawing: Drawing::of(&flow.spec), summary: flow.summary }
    };
    let flows: Vec<_> = flows.into_iter().map(drawn).collect();
    Ok(Json(json!({"site": client.name, "flows": flows, "brokers": brokers})))
}

#[derive(Deserialize)]
struct OfFlow {
    flow: String,
}

async fn report(State(client): Here, Json(asked): Json<OfFlow>) -> Result<Json<Report>, Failed> {
    Ok(Json(client.report(&client.flow(&asked.flow).await?).await))
}

async fn messages(State(client): Here, Json(query): Json<LogQuery>) -> Result<Json<Found>, Failed> {
    Ok(Json(client.search(&query).await?))
}

#[derive(Deserialize)]
struct OfMessage {
    flow: String,
    id: String,
}

async fn history(State(client): Here, Json(asked): Json<OfMessage>) -> Result<Json<Option<MessageHistory>>, Failed> {
    Ok(Json(client.history(&asked.flow, &asked.id).await?))
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

async fn stop(Json(job): Json<Named>) {
    admin::stop(&job.name);
}

#[derive(Deserialize)]
struct JobAt {
    flow: String,
    place: Scope,
    job: Job,
}

async fn job(State(client): Here, Json(asked): Json<JobAt>) -> Result<Response, Failed> {
    Ok(relay(client.job(&client.flow(&asked.flow).await?, asked.place, asked.job)))
}

#[derive(Deserialize)]
struct TraceOf {
    flow: String,
    query: TraceQuery,
}

async fn trace(State(client): Here, Json(asked): Json<TraceOf>) -> Result<Response, Failed> {
    let answers = client.trace(&client.flow(&asked.flow).await?, asked.query).await?;
    Ok(relay(stream::iter([Ok(Answer::Tracing)]).chain(answers).boxed()))
}

fn relay(answers: Answers) -> Response {
    let answers = answers.map(|answer| answer.unwrap_or_else(|error| Answer::Failed(format!("{error:#}"))));
    admin::respond(answers.chain(stream::iter([Answer::End])))
}

#[derive(Deserialize)]
struct NewMessage {
    flow: String,
    content: Correction,
}

async fn send(State(client): Here, Json(asked): Json<NewMessage>) -> Result<Json<Sent>, Failed> {
    let message = asked.content.message().map_err(anyhow::Error::msg)?;
    Ok(Json(client.send(&client.flow(&asked.flow).await?, vec![message]).await))
}
