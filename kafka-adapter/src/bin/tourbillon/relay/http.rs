//! The read-only HTTP endpoints.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tourbillon_kafka::relay::{Handle, Status};

use super::metrics;

/// One more drops the oldest, so stuck clients can neither lock others out nor use up files.
const MAX_CONNECTIONS: usize = 128;
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 16 * 1024;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub async fn serve(listener: TcpListener, relay: Handle) {
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::debug!(%error, "cannot accept an HTTP connection");
                sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            }
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        connections.push_back(tokio::spawn(answer(stream, relay.clone())));
    }
}

async fn answer(stream: TcpStream, relay: Handle) {
    let service = service_fn(|request| {
        let response = respond(request.method(), request.uri().path(), || relay.status());
        async { Ok::<_, Infallible>(response) }
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    // A client that hangs up or dawdles concerns nobody else.
    let _ = timeout(MAX_CONNECTION_AGE, connection).await;
}

fn respond(method: &Method, path: &str, status: impl Fn() -> Status) -> Response<String> {
    if !matches!(*method, Method::GET | Method::HEAD) {
        let mut refusal = text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD");
        let allowed = HeaderValue::from_static("GET, HEAD");
        refusal.headers_mut().insert(ALLOW, allowed);
        return refusal;
    }
    match path.trim_end_matches('/') {
        "/health" => text(StatusCode::OK, "ok"),
        "/ready" => readiness(&status()),
        "/metrics" => response(
            StatusCode::OK,
            metrics::CONTENT_TYPE,
            metrics::render(status()),
        ),
        _ => text(StatusCode::NOT_FOUND, "try /health, /ready or /metrics"),
    }
}

fn readiness(status: &Status) -> Response<String> {
    if status.ready {
        return text(StatusCode::OK, "ready");
    }
    let reason = match (&status.fault, &status.outage, status.restoring) {
        (Some(fault), ..) => fault.clone(),
        (_, Some(cause), _) => format!("waiting for Kafka: {cause}"),
        (.., 0) => "waiting for Kafka".into(),
        (.., restoring) => format!("restoring {restoring} of {} partitions", status.partitions),
    };
    text(StatusCode::SERVICE_UNAVAILABLE, &reason)
}

fn text(code: StatusCode, line: &str) -> Response<String> {
    response(code, "text/plain; charset=utf-8", format!("{line}\n"))
}

fn response(code: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = code;
    let content_type = HeaderValue::from_static(content_type);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restore_fails_readiness_but_not_health() {
        let restoring = || Status {
            partitions: 6,
            restoring: 2,
            ..Status::default()
        };
        let ready = respond(&Method::GET, "/ready", restoring);
        assert_eq!(ready.status(), 503);
        assert_eq!(ready.body(), "restoring 2 of 6 partitions\n");
        assert_eq!(respond(&Method::GET, "/health", restoring).status(), 200);
    }
}
