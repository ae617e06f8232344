//! What the `leasehold` program asks of a client beyond its public methods.

use std::time::Duration;

use reqwest::Method;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::acquire::Acquire;
pub use crate::calls::Which;
use crate::client::Client;
pub use crate::error::Symptom;
use crate::error::{Error, Problem};
use crate::fault::Fault;
use crate::guards::Guards;
use crate::handle::Handle;
pub use crate::join::join;
pub use crate::modes::Change;
use crate::renewals::keep_renewing;
pub use crate::servers::Answer;
use crate::servers::Request;
use crate::stream::{Event, FEED_SILENCE, Stream};
use crate::target::{Kind, Target, explain_if_no_sets};
use crate::tries::{Effort, Tries};
pub use crate::unguarded::{Unguarded, acquire_unguarded};
use crate::{api, calls, duration};

/// The parameters of a listing or a feed. One without a value is left out.
pub type Filters = Vec<(&'static str, Option<String>)>;

fn filtered(path: &str, filters: &Filters) -> Request {
    let mut request = Request::get(path);
    for (name, value) in filters {
        request = request.with(name, value.as_ref());
    }
    request
}

/// As [`Client::lock`], but it gives its guard as a set does.
pub fn lock(client: &Client, name: &str) -> Acquire<Guards> {
    Acquire::several(client.handle.clone(), Target::new(Kind::Single, [name]))
}

pub async fn renew(
    client: &Client,
    name: &str,
    which: &Which,
    lease: Option<Duration>,
    note: Option<&str>,
    change: Option<Change>,
) -> Result<Answer<api::Grant>, Error> {
    let request = which
        .request(Method::PUT, name)?
        .with("lease", lease.map(duration::format));
    let noted = request.clone().with("note", note);
    let Some(change) = change else {
        return call(client, noted, Effort::insistent).await;
    };
    let servers = client.handle.servers.clone();
    let waits = matches!(change, Change::Upgrade(wait) if !wait.is_zero());
    let changed = async move {
        tokio::select! {
            changed = change.send(&servers, noted) => changed,
            // Waiting is no sign of life.
            never = keep_renewing(&servers, &request), if waits => match never {},
        }
    };
    Ok(client
        .handle
        .background
        .run(changed)
        .await?
        .map(|lease| lease.grant))
}

pub async fn release(
    client: &Client,
    name: &str,
    which: &Which,
) -> Result<Answer<api::Released>, Error> {
    let request = which.request(Method::DELETE, name)?;
    call(client, request, Effort::insistent).await
}

pub async fn release_several(
    client: &Client,
    names: &[String],
    which: &Which,
) -> Result<Answer<api::Releases>, Error> {
    let request = which.within(Target::new(Kind::All, names).release()?);
    call(client, request, Effort::insistent)
        .await
        .map_err(explain_if_no_sets)
}

pub async fn deadlocks(client: &Client) -> Result<Answer<api::Deadlocks>, Error> {
    call(client, Request::get("/deadlocks"), Effort::casual).await
}

pub async fn break_lock(
    client: &Client,
    name: &str,
    token: Option<u64>,
    reason: Option<&str>,
) -> Result<Answer<api::Broken>, Error> {
    let request = Request::on_lock(Method::DELETE, name)?
        .with("force", Some(true))
        .with("token", token)
        .with("reason", reason);
    call(client, request, Effort::casual).await
}

pub async fn inspect(
    client: &Client,
    name: &str,
    token: Option<u64>,
) -> Result<Answer<api::Lock>, Error> {
    let (servers, name) = (client.handle.servers.clone(), name.to_owned());
    let effort = Effort::casual(servers.timeout);
    let call = async move { calls::inspect(&servers, &name, token, effort).await };
    client.handle.background.run(call).await
}

pub async fn list(
    client: &Client,
    filters: &Filters,
    cursor: Option<&str>,
) -> Result<Answer<api::Page>, Error> {
    let request = filtered("/locks", filters).with("cursor", cursor);
    call(client, request, Effort::casual).await
}

pub async fn whoami(client: &Client) -> Result<Answer<api::Identity>, Error> {
    call(client, Request::get("/whoami"), Effort::casual).await
}

/// All that the server sends, which is not the whole export if it fails or falls silent.
pub async fn export(client: &Client) -> Result<Vec<u8>, Error> {
    let (servers, request) = (client.handle.servers.clone(), Request::get("/export"));
    let download = async move {
        let tries = Tries::new(&servers, Effort::casual(servers.timeout));
        let mut response = tries.run(|node| servers.send(node, &request)).await?;
        let mut file = Vec::new();
        while let Ok(Ok(Some(chunk))) = tokio::time::timeout(FEED_SILENCE, response.chunk()).await {
            file.extend_from_slice(&chunk);
        }
        Ok(file)
    };
    client.handle.background.run(download).await
}

pub async fn queue(
    client: &Client,
    name: &str,
    cursor: Option<&str>,
) -> Result<Answer<api::Queue>, Error> {
    let request = Request::on_queue(Method::GET, name)?.with("cursor", cursor);
    call(client, request, Effort::casual).await
}

pub async fn evict(
    client: &Client,
    name: &str,
    owner: &str,
) -> Result<Answer<api::Evicted>, Error> {
    call(client, calls::eviction(name, owner)?, Effort::casual).await
}

pub async fn sessions(
    client: &Client,
    cursor: Option<&str>,
) -> Result<Answer<api::Sessions>, Error> {
    call(
        client,
        Request::get("/sessions").with("cursor", cursor),
        Effort::casual,
    )
    .await
}

pub async fn session(client: &Client, id: &str) -> Result<Answer<api::Session>, Error> {
    call(client, Request::on_session(Method::GET, id), Effort::casual).await
}

pub async fn end_session(client: &Client, id: &str) -> Result<Answer<IgnoredAny>, Error> {
    call(
        client,
        Request::on_session(Method::DELETE, id),
        Effort::casual,
    )
    .await
}

pub async fn history(
    client: &Client,
    filters: &Filters,
    cursor: Option<&str>,
) -> Result<Answer<api::History>, Error> {
    let request = filtered("/history", filters).with("cursor", cursor);
    call(client, request, Effort::casual).await
}

/// Opens a feed of events. One that comes after an `earlier` one waits out a restart, and goes on
/// from there if it can.
pub async fn follow(
    client: &Client,
    filters: &Filters,
    earlier: Option<&Feed>,
) -> Result<Feed, Error> {
    let (servers, mut request) = (client.handle.servers.clone(), filtered("/events", filters));
    request.last_event_id = earlier
        .and_then(|feed| feed.stream.last_id())
        .map(Into::into);
    let effort = if earlier.is_some() {
        Effort::insistent(servers.timeout)
    } else {
        Effort::casual(servers.timeout)
    };
    let open = async move {
        Tries::new(&servers, effort)
            .run(|node| Stream::open(&servers, node, &request))
            .await
    };
    Ok(Feed {
        stream: client.handle.background.run(open).await?,
        handle: client.handle.clone(),
    })
}

async fn call<T: DeserializeOwned + Send + 'static>(
    client: &Client,
    request: Request,
    effort: fn(Duration) -> Effort,
) -> Result<Answer<T>, Error> {
    let servers = client.handle.servers.clone();
    let effort = effort(servers.timeout);
    let call = async move { calls::call(&servers, &request, effort).await };
    client.handle.background.run(call).await
}

/// Events as they happen, without a gap for as long as it lasts.
pub struct Feed {
    stream: Stream,
    handle: Handle,
}

impl Feed {
    /// Whether another feed can try to go on from here without a gap.
    pub fn is_resumable(&self) -> bool {
        self.stream.last_id().is_some()
    }

    /// The next event's name and JSON, or why there are no more. Needs a tokio runtime.
    pub async fn next(&mut self) -> Result<(String, String), String> {
        let why = loop {
            match tokio::time::timeout(FEED_SILENCE, self.stream.next()).await {
                Ok(Ok(Event { name, .. })) if name.is_empty() => {}
                Ok(Ok(Event { name, data })) if name == "cut_off" => {
                    let problem = serde_json::from_str::<Problem>(&data);
                    break problem.map_or(name, |problem| problem.detail);
                }
                Ok(Ok(Event { name, data })) => return Ok((name, data)),
                Ok(Err(Fault::Hopeless(cause))) => break cause.words,
                Ok(Err(_)) => break "the connection closed".into(),
                Err(_) => break "the server fell silent".into(),
            }
        };
        self.handle.servers.shun(self.stream.node);
        Err(why)
    }
}
