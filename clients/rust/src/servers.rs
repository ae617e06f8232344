//! The nodes of one service, and single requests to them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::{Method, Response, Url};
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, Semaphore};

use crate::error::{Error, ErrorKind, Problem};
use crate::fault::Fault;
use crate::id::random_id;
use crate::time::FOREVER;
use crate::{duration, urls};

/// How long a node has to answer before the next one is asked: twice its default store timeout.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// The most that is read of one reply or one event.
pub const MAX_REPLY_BYTES: usize = 64 << 20;
/// How many calls that do not wait are on their way at once. Each takes a connection.
const MAX_CALLS: usize = 128;

/// A reply.
pub struct Answer<T> {
    /// As it was read.
    pub value: T,
    /// As it came.
    pub json: String,
}

impl<T> Answer<T> {
    pub(crate) fn map<U>(self, read: impl FnOnce(T) -> U) -> Answer<U> {
        Answer {
            value: read(self.value),
            json: self.json,
        }
    }
}

/// A request that can be sent to any node, any number of times.
#[derive(Clone)]
pub struct Request {
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    json: Option<String>,
    idempotency_key: Option<String>,
    pub last_event_id: Option<String>,
}

impl Request {
    /// A `POST` or a `DELETE` gets a new idempotency key, which its clones share.
    pub fn new(method: Method, path: &str) -> Self {
        let has_key = matches!(method, Method::POST | Method::DELETE);
        Self {
            method,
            path: path.into(),
            query: Vec::new(),
            json: None,
            idempotency_key: has_key.then(|| random_id() + &random_id()),
            last_event_id: None,
        }
    }

    pub fn get(path: &str) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn on_lock(method: Method, name: &str) -> Result<Self, Error> {
        Ok(Self::new(method, &urls::path("/locks/", name)?))
    }

    pub fn on_queue(method: Method, name: &str) -> Result<Self, Error> {
        Ok(Self::new(method, &urls::path("/queues/", name)?))
    }

    pub fn on_session(method: Method, id: &str) -> Self {
        let id = utf8_percent_encode(id.trim(), NON_ALPHANUMERIC);
        Self::new(method, &format!("/sessions/{id}"))
    }

    pub fn with_json(mut self, json: String) -> Self {
        self.json = Some(json);
        self
    }

    pub fn with_wait(self, wait: Duration) -> Self {
        match wait {
            FOREVER => self.with("wait", Some("forever")),
            wait => self.with("wait", Some(duration::format(wait))),
        }
    }

    pub fn with(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.query.extend(value.map(|v| (name, v.to_string())));
        self
    }

    pub fn without(mut self, names: &[&str]) -> Self {
        self.query.retain(|(name, _)| !names.contains(name));
        self
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Ready,
    Unready,
    Silent,
}

struct Node {
    /// Without a trailing slash.
    url: String,
    /// The last probe, which all waiters share.
    probed: Mutex<Option<(Instant, Health)>>,
}

pub struct Servers {
    http: reqwest::Client,
    nodes: Vec<Node>,
    /// Where calls start: the first node that has not failed.
    preferred: AtomicUsize,
    pub timeout: Duration,
    /// Heartbeats, renewals and waits take none, so that no burst of calls holds them up.
    pub turns: Semaphore,
}

impl Servers {
    pub fn new(http: reqwest::Client, urls: &[Url], timeout: Duration) -> Self {
        let node = |url: &Url| Node {
            url: url.as_str().trim_end_matches('/').into(),
            probed: Mutex::default(),
        };
        Self {
            http,
            nodes: urls.iter().map(node).collect(),
            preferred: AtomicUsize::new(0),
            timeout,
            turns: Semaphore::new(MAX_CALLS),
        }
    }

    pub fn urls(&self) -> impl ExactSizeIterator<Item = &str> {
        self.nodes.iter().map(|node| node.url.as_str())
    }

    pub fn preferred(&self) -> usize {
        self.preferred.load(Relaxed)
    }

    /// Makes calls start at the next node, unless they have moved on already.
    pub fn shun(&self, node: usize) {
        let next = (node + 1) % self.nodes.len();
        let _ = self
            .preferred
            .compare_exchange(node, next, Relaxed, Relaxed);
    }

    /// Returns once the head of a 200 has come.
    pub async fn send(&self, node: usize, request: &Request) -> Result<Response, Fault> {
        let url = format!("{}{}", self.nodes[node].url, request.path);
        let mut http = self.http.request(request.method.clone(), url);
        if let Some(json) = &request.json {
            http = http
                .header(CONTENT_TYPE, "application/json")
                .body(json.clone());
        } else if matches!(request.method, Method::POST | Method::PUT) {
            // Some proxies insist on it.
            http = http.header(CONTENT_LENGTH, 0);
        }
        if let Some(key) = &request.idempotency_key {
            http = http.header("idempotency-key", key);
        }
        if let Some(id) = &request.last_event_id {
            http = http.header("last-event-id", id);
        }
        let response = http.query(&request.query).send().await?;
        if response.status() == 200 {
            Ok(response)
        } else {
            Err(failure(response).await?)
        }
    }

    pub async fn fetch<T: DeserializeOwned>(
        &self,
        node: usize,
        request: &Request,
    ) -> Result<Answer<T>, Fault> {
        let json = body(self.send(node, request).await?).await?;
        let value = serde_json::from_str(&json).map_err(Fault::garbled)?;
        Ok(Answer { value, json })
    }

    /// How the node is, by a probe that ended after `since`.
    pub async fn health(&self, node: usize, since: Instant) -> Health {
        let mut probed = self.nodes[node].probed.lock().await;
        if let Some((_, health)) = probed.filter(|(at, _)| *at > since) {
            return health;
        }
        let url = format!("{}/readyz", self.nodes[node].url);
        let health = match self.http.get(url).timeout(PATIENCE).send().await {
            Ok(response) if response.status().is_server_error() => Health::Unready,
            // Even a 404: a proxy need not pass this route on.
            Ok(_) => Health::Ready,
            // A port that closed, or a client out of descriptors, says nothing of open connections.
            Err(error) if !error.is_timeout() => Health::Unready,
            Err(_) => Health::Silent,
        };
        *probed = Some((Instant::now(), health));
        health
    }
}

async fn failure(response: Response) -> Result<Fault, Fault> {
    let status = response.status();
    let mut answered = format!("it answered {status}");
    if let Some(Ok(location)) = response.headers().get(LOCATION).map(|to| to.to_str()) {
        answered += &format!(", pointing to {location}");
    }
    let json = body(response).await?;
    let problem = serde_json::from_str::<Problem>(&json).ok();
    Ok(match (status.as_u16(), problem) {
        (429, problem) => Fault::Away(problem.map_or(answered, |problem| problem.detail).into()),
        (408 | 500.., problem) => {
            Fault::Failed(problem.map_or(answered, |problem| problem.detail).into())
        }
        (404, Some(_)) => Fault::Hopeless(
            (answered + "; check the URL's path, and that the server is new enough").into(),
        ),
        (_, Some(problem)) => Fault::Refused(Error::refusal(status.as_u16(), problem, json)),
        (401 | 403, None) => Fault::Refused(Error::new(
            ErrorKind::Denied,
            format!("something in front of the server answered {status}"),
        )),
        (_, None) => Fault::Hopeless((answered + ", as no leasehold server would").into()),
    })
}

async fn body(mut response: Response) -> Result<String, Fault> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(Fault::garbled("it is too long"));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
