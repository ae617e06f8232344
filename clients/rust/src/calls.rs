//! Calls that have one reply, tried at one node after another.

use reqwest::Method;
use serde::de::DeserializeOwned;

use crate::api;
use crate::error::Error;
use crate::servers::{Answer, Request, Servers};
use crate::tries::{Effort, Tries};

/// Which lease of a lock is meant.
pub struct Which {
    /// The one with this token.
    pub token: Option<u64>,
    /// This owner's.
    pub owner: Option<String>,
    /// For a release: one of this session's counts.
    pub session: Option<String>,
}

impl Which {
    /// The one with this token, whoever owns it.
    pub fn token(token: u64) -> Self {
        Self {
            token: Some(token),
            owner: None,
            session: None,
        }
    }

    pub(crate) fn request(&self, method: Method, name: &str) -> Result<Request, Error> {
        Ok(self.within(Request::on_lock(method, name)?))
    }

    pub(crate) fn within(&self, request: Request) -> Request {
        request
            .with("token", self.token)
            .with("owner", self.owner.as_ref())
            .with("session", self.session.as_ref())
    }
}

pub async fn inspect(
    servers: &Servers,
    name: &str,
    token: Option<u64>,
    effort: Effort,
) -> Result<Answer<api::Lock>, Error> {
    let request = Request::on_lock(Method::GET, name)?.with("token", token);
    call(servers, &request, effort).await
}

pub fn eviction(name: &str, owner: &str) -> Result<Request, Error> {
    Ok(Request::on_queue(Method::DELETE, name)?.with("owner", Some(owner)))
}

pub async fn call<T: DeserializeOwned>(
    servers: &Servers,
    request: &Request,
    effort: Effort,
) -> Result<Answer<T>, Error> {
    Tries::new(servers, effort)
        .in_turn()
        .run(|node| servers.fetch(node, request))
        .await
}
