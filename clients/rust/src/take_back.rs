//! Calling an acquire off, so that it leaves neither a place in the queue nor a lease.
//!
//! Hanging up is not enough: a server undoes only the grants that it has not sent yet.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use reqwest::Method;
use serde::de::IgnoredAny;

use crate::api::{Release, Releases};
use crate::calls::{self, Which};
use crate::claim::{Claim, KEEP_PLACE};
use crate::error::{Error, ErrorKind};
use crate::id::new_owner;
use crate::lease::{Granted, Lease};
use crate::probes::overdue;
use crate::servers::{Request, Servers};
use crate::target::{Kind, Target};
use crate::tries::{Effort, Tries};

/// Enough for a request to reach the queue, or for a hang-up to take it out.
pub const BRIEFLY: Duration = Duration::from_secs(1);
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// How many of a set's locks are inspected at once. Each takes a connection.
const MAX_LOOKS: usize = 16;
const ENDED_IN_PART: &str =
    "a lease of the set ended before its grant arrived, and the rest were not released";

/// Gives each call an effort of its own, since a large set's calls could outlast any that they shared.
type Efforts<'a> = &'a (dyn Fn() -> Effort + Sync);

impl Claim<'_> {
    /// As [`Self::press`], but gives `None` soon after `unwanted`, unless a grant was on its way.
    pub async fn press_while_wanted(
        &mut self,
        unwanted: impl Future<Output = ()>,
    ) -> Option<Result<Granted, Error>> {
        let (servers, target, owner) = (self.servers, self.target, self.owner.clone());
        // A guard's lease ends with its process, so less is at stake.
        let is_guarded = self.terms.hold || self.terms.session.is_some();
        let patience = if is_guarded { BRIEFLY } else { servers.timeout };
        let mut pressing = pin!(self.press());
        tokio::select! {
            biased;
            outcome = &mut pressing => return Some(outcome),
            () = unwanted => {}
        }
        // A request that is still travelling could be granted after `take_back` has looked.
        tokio::select! {
            biased;
            outcome = pressing => outcome.ok().map(Ok),
            _ = timeout(patience, until_queued(servers, target, &owner)) => None,
        }
    }

    /// Gives up a place, and releases a grant that may have been made. After an error, there may still be one.
    pub async fn take_back(&mut self, effort: Efforts<'_>) -> Result<(), Error> {
        self.release_owed(effort).await?;
        if !self.is_in_doubt() {
            return Ok(());
        }
        // An owner that the caller chose may wait, or hold the lock, through another acquire.
        let is_only_ours = self.terms.owner.is_none();
        // This also refuses any poll that is still travelling.
        let is_evicted = self.polls
            && is_only_ours
            && match self.evict(&self.owner, effort).await {
                // Where evictions are refused, a repeat still finds a grant and gives a place up.
                Err(error) if error.kind() == ErrorKind::Denied => false,
                evicted => evicted.map(|()| true)?,
            };
        let (start, until) = (Instant::now(), effort().until);
        loop {
            if is_only_ours && self.release_by_owner(effort).await? {
                return Ok(());
            }
            let Presence { holds, waits, .. } =
                look(self.servers, self.target, &self.owner, effort).await?;
            // A request may still be travelling, and a session would keep its grant for ever.
            // Once a repeat has been granted and released, it gets `stale_token` instead.
            let has_come = is_only_ours && (holds || waits);
            let may_come_late = !has_come && self.terms.session.is_some();
            if may_come_late || (holds && !is_only_ours) || (waits && self.polls && !is_evicted) {
                return self.release_by_repeats(effort).await;
            }
            if !(holds || waits) || (!is_only_ours && start.elapsed() >= BRIEFLY) {
                return Ok(());
            }
            if Instant::now() >= until {
                let message = "the server has not noticed that the request was called off";
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
            sleep(LOOK_INTERVAL).await;
        }
    }

    /// For the error of a call that could not be taken back.
    pub fn warn_of_doubt(&self, error: Error) -> Error {
        let names = Vec::from_iter(self.target.names()).join(", ");
        let owners = [&self.owner].into_iter().chain(&self.stand_in);
        let owner = Vec::from_iter(owners.map(String::as_str)).join(" or ");
        error.adding(format_args!(
            "{names} may have been granted to the owner {owner}"
        ))
    }

    /// It was granted unheard, and `error` says that a lease has ended. A set's others go on.
    pub async fn release_the_rest(&mut self, error: Error) -> Result<(), Error> {
        if self.target.leases() == 1 {
            return Ok(());
        }
        // Their tokens are unknown, and a release by a chosen owner could hit another acquire's lease.
        if self.terms.owner.is_some() {
            return Err(self.warn_of_doubt(error.saying(ENDED_IN_PART)));
        }
        let release = self.target.release()?.with("owner", Some(&self.owner));
        self.owed.push(release);
        let timeout = self.servers.timeout;
        self.release_owed(&|| Effort::insistent(timeout)).await?;
        // A copy of that release may still be travelling, and must not hit the next grant.
        self.owner = new_owner();
        Ok(())
    }

    /// Tells our grant from another of the same owner: only ours is given to a repeat. If the repeat
    /// is granted afresh instead, the release undoes just that.
    async fn release_by_repeats(&mut self, effort: Efforts<'_>) -> Result<(), Error> {
        let mut outcome = Ok(());
        while let Some(request) = self.unanswered.last().cloned() {
            // After a mismatch the key is the stand-in's, from a try that failed halfway.
            let is_open =
                |it: &Error| self.leaves_key_open(it) || it.code() == Some("idempotency_mismatch");
            let verdict = match self.ask_again(&request, effort).await {
                Err(error) if is_open(&error) => self.spend_key(request, effort).await,
                verdict => verdict,
            };
            match verdict {
                Ok(leases) => {
                    for grant in leases.into_iter().map(|lease| lease.grant) {
                        let which = Which {
                            session: self.terms.session.clone(),
                            ..Which::token(grant.token)
                        };
                        self.owed.push(which.request(Method::DELETE, &grant.name)?);
                    }
                }
                Err(error) if error.code() == Some("stale_token") && self.target.leases() > 1 => {
                    outcome = Err(error.saying(ENDED_IN_PART));
                }
                Err(error) => match error.kind() {
                    ErrorKind::Busy | ErrorKind::NotHolder | ErrorKind::Deadlock => {}
                    _ => return Err(error),
                },
            }
            self.unanswered.pop();
            self.release_owed(effort).await?;
        }
        outcome
    }

    /// Has the request's key evicted or granted, after which the server refuses any copy. It queues
    /// under a stand-in, since an eviction would hit the other waits of an owner that the caller chose.
    async fn spend_key(
        &mut self,
        request: Request,
        effort: Efforts<'_>,
    ) -> Result<Vec<Lease>, Error> {
        let stand_in = self.stand_in.get_or_insert_with(new_owner).clone();
        let request = request.without(&["owner", "wait", "keep_place"]);
        let request = request.with("owner", Some(&stand_in));
        let join = request.clone().with("keep_place", Some(KEEP_PLACE));
        let evicted = match self.ask_again(&join, effort).await {
            Err(error) if error.has_position() => self.evict(&stand_in, effort).await,
            verdict => return verdict,
        };
        // A set may leave its other queues only with its next request.
        let leave = request.with("keep_place", Some(0));
        match self.ask_again(&leave, effort).await {
            Err(error) if self.leaves_key_open(&error) => evicted.and(Err(error)),
            verdict => verdict,
        }
    }

    async fn ask_again(&self, request: &Request, effort: Efforts<'_>) -> Result<Vec<Lease>, Error> {
        let (servers, form) = (self.servers, self.form());
        // Silence from a repeat that cannot queue may be a grant that was lost.
        let may_queue = !self.polls && !self.terms.wait.is_zero();
        let repeat = |node| async move {
            tokio::select! {
                granted = form.fetch(servers, node, request.clone()) => granted.map(|granted| granted.value),
                () = overdue(servers, node, Instant::now()), if may_queue => Ok(Vec::new()),
            }
        };
        Tries::new(servers, effort()).run(repeat).await
    }

    /// A set has one place for all its queues.
    async fn evict(&self, owner: &str, effort: Efforts<'_>) -> Result<(), Error> {
        let evict = calls::eviction(self.target.first()?, owner)?;
        calls::call::<IgnoredAny>(self.servers, &evict, effort()).await?;
        Ok(())
    }

    async fn release_owed(&mut self, effort: Efforts<'_>) -> Result<(), Error> {
        while let Some(release) = self.owed.last() {
            match calls::call::<IgnoredAny>(self.servers, release, effort()).await {
                Err(error) if error.kind() != ErrorKind::NotHolder => return Err(error),
                _ => self.owed.pop(),
            };
        }
        Ok(())
    }

    /// Returns whether the owner had a lease.
    async fn release_by_owner(&self, effort: Efforts<'_>) -> Result<bool, Error> {
        let request = (self.target.release()?)
            .with("owner", Some(&self.owner))
            .with("session", self.terms.session.as_ref());
        let had_any = if self.target.kind == Kind::Single {
            let released = calls::call::<IgnoredAny>(self.servers, &request, effort()).await;
            released.map(|_| true)
        } else {
            let released = calls::call::<Releases>(self.servers, &request, effort()).await;
            let is_done = |release: &Release| matches!(release, Release::Done(_));
            released.map(|released| released.value.locks.iter().any(is_done))
        };
        match had_any {
            Err(error) if error.kind() == ErrorKind::NotHolder => Ok(false),
            had_any => had_any,
        }
    }
}

/// What an owner does at any of a target's locks.
#[derive(Default)]
struct Presence {
    holds: bool,
    waits: bool,
    /// A queue is too long to be listed.
    may_wait: bool,
}

async fn look(
    servers: &Servers,
    target: &Target,
    owner: &str,
    effort: Efforts<'_>,
) -> Result<Presence, Error> {
    let mut presence = Presence::default();
    let (mut names, mut looks) = (target.names(), Vec::new());
    loop {
        for name in names.by_ref().take(MAX_LOOKS - looks.len()) {
            looks.push(Box::pin(calls::inspect(servers, name, None, effort())));
        }
        if looks.is_empty() {
            return Ok(presence);
        }
        let lock = take_first_done(&mut looks).await?.value;
        let mut holders = lock.occupancy.holders.iter();
        presence.holds |= holders.any(|holder| holder.owner.as_deref() == Some(owner));
        presence.waits |= lock.waiters.iter().any(|waiter| waiter.owner == owner);
        presence.may_wait |= lock.occupancy.waiting > lock.waiters.len() as u64;
    }
}

async fn take_first_done<F: Future + Unpin>(futures: &mut Vec<F>) -> F::Output {
    poll_fn(|context| {
        for index in 0..futures.len() {
            if let Poll::Ready(output) = Pin::new(&mut futures[index]).poll(context) {
                futures.swap_remove(index);
                return Poll::Ready(output);
            }
        }
        Poll::Pending
    })
    .await
}

/// Also resolves if no server is up.
async fn until_queued(servers: &Servers, target: &Target, owner: &str) {
    let effort = || Effort::casual(servers.timeout);
    while let Ok(presence) = look(servers, target, owner, &effort).await
        && !(presence.waits || presence.may_wait)
    {
        sleep(LOOK_INTERVAL).await;
    }
}
