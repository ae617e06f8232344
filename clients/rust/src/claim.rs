//! Seeing one acquire through restarts, frozen nodes and lost replies.

use std::time::{Duration, Instant};

use serde::de::IgnoredAny;

use crate::deadlock::OnDeadlock;
use crate::error::{Error, ErrorKind};
use crate::fault::Fault;
use crate::id::new_owner;
use crate::lease::{Form, Granted};
use crate::probes::{overdue, stalled};
use crate::servers::{Request, Servers};
use crate::target::{Kind, Target, explain_if_no_sets};
use crate::time::{FOREVER, LONGEST_POLL, left_until, sleep_until};
use crate::tries::{Effort, Tries};
use crate::{calls, duration};

/// Keeps a server that ends each wait at once from being asked in a tight loop.
const PAUSE: Duration = Duration::from_millis(10);
/// The server cuts this down to its watchdog timeout.
pub const KEEP_PLACE: &str = "1d";
/// How many polls to silent nodes stay open.
const MAX_LEFT_OPEN: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub owner: Option<String>,
    pub wait: Duration,
    pub lease: Option<Duration>,
    pub grace: Option<Duration>,
    pub max_hold: Option<Duration>,
    pub min_hold: Option<Duration>,
    pub reentrant: bool,
    pub shared: bool,
    pub max_holders: Option<u32>,
    pub weight: Option<u32>,
    pub priority: i8,
    pub on_deadlock: OnDeadlock,
    pub note: Option<String>,
    pub session: Option<String>,
    /// Makes a single lock's default grace the server's watchdog timeout.
    pub hold: bool,
    /// The holder is told of a loss before the deadline.
    pub warns_early: bool,
}

pub struct Claim<'a> {
    pub servers: &'a Servers,
    pub target: &'a Target,
    pub terms: Terms,
    pub owner: String,
    /// When its wait is over.
    end: Instant,
    /// It waits in polls with `keep_place`.
    pub polls: bool,
    /// A copy of its request has had no verdict, and may have been granted, or may be yet.
    has_strays: bool,
    has_place: bool,
    /// The owner under which `spend_key` queues.
    pub stand_in: Option<String>,
    /// Repeats of the requests that have had no verdict: the last, and at most one that was overdue.
    pub unanswered: Vec<Request>,
    /// Releases of what it was granted unheard. Each has its key, so that it counts once.
    pub owed: Vec<Request>,
}

impl<'a> Claim<'a> {
    pub fn new(servers: &'a Servers, target: &'a Target, terms: Terms, end: Instant) -> Self {
        Self {
            servers,
            target,
            owner: terms.owner.clone().unwrap_or_else(new_owner),
            polls: !terms.wait.is_zero(),
            terms,
            end,
            has_strays: false,
            has_place: false,
            stand_in: None,
            unanswered: Vec::new(),
            owed: Vec::new(),
        }
    }

    /// Asks until there is a grant or a final refusal.
    pub async fn press(&mut self) -> Result<Granted, Error> {
        self.ask().await.map_err(explain_if_no_sets)
    }

    async fn ask(&mut self) -> Result<Granted, Error> {
        if self.polls {
            match self.poll().await {
                // Perhaps the server is from before `keep_place`. If not, it says the same again.
                Err(error) if error.code() == Some("invalid_request") => self.polls = false,
                outcome => return outcome,
            }
            self.unanswered.clear();
        }
        loop {
            let wait = self.left();
            let request = self.request()?.with_wait(wait);
            self.unanswered.push(request.clone());
            let error = match self.repeat(|_| (request.clone(), wait)).await {
                Ok(granted) => return Ok(granted),
                Err(error) => error,
            };
            if error.code().is_some() && !self.leaves_key_open(&error) {
                self.unanswered.pop();
            }
            if self.has_ended_unheard(&error) {
                self.release_the_rest(error).await?;
            } else if !self.is_worth_another(&error) {
                return Err(error);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Waits in short requests under one key, which keep their place. No proxy cuts those.
    async fn poll(&mut self) -> Result<Granted, Error> {
        self.check_wait().await?;
        let (mut request, mut longest) = (self.request()?, Some(LONGEST_POLL));
        loop {
            let leave = request.clone().with("keep_place", Some(0));
            self.unanswered = vec![leave.clone()];
            let poll = |left: Duration| {
                let wait = longest.map_or(FOREVER, |longest| left.min(longest));
                (
                    request
                        .clone()
                        .with_wait(wait)
                        .with("keep_place", Some(KEEP_PLACE)),
                    wait,
                )
            };
            let error = match self.repeat(poll).await {
                Ok(granted) => return Ok(granted),
                Err(error) => error,
            };
            self.has_place |= error.has_position();
            if error.has_position() && self.left().is_zero() {
                let left = self.repeat(|_| (leave.clone(), Duration::ZERO)).await;
                self.has_place = !matches!(&left, Err(last) if last.code() == Some("busy"));
                return left.map_err(|_| error);
            } else if self.has_ended_unheard(&error) {
                self.unanswered.clear();
                self.release_the_rest(error).await?;
                request = self.request()?;
            } else if error.code() == Some("invalid_request")
                && self.terms.wait == FOREVER
                && longest.is_some()
            {
                // The server's `limits.wait` may be shorter than a poll.
                longest = None;
            } else if !error.has_position() {
                return Err(error);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// No poll shows the server the whole wait, which its `limits.wait` may forbid. Under a session
    /// that cannot exist, the request is checked and nothing else.
    async fn check_wait(&self) -> Result<(), Error> {
        let (wait, servers) = (self.terms.wait, self.servers);
        if wait <= LONGEST_POLL || wait == FOREVER {
            return Ok(());
        }
        // An entry's terms can be wrong without the request's, as a weight is.
        let request = self.target.bare().acquire()?.with_wait(wait);
        let (request, effort) = (
            request.with("session", Some("none")),
            Effort::waiting(self.end, servers.timeout),
        );
        match calls::call::<IgnoredAny>(servers, &request, effort).await {
            Err(error) if error.code() != Some("session_ended") => Err(error),
            _ => Ok(()),
        }
    }

    /// Sends a request until it has a verdict. `request` is given what is left of the wait, and
    /// returns the request with its own. Without `keep_place`, repeats must be the same to count as
    /// one, so it is this side that ends their wait on time.
    async fn repeat(
        &mut self,
        request: impl Fn(Duration) -> (Request, Duration),
    ) -> Result<Granted, Error> {
        let (servers, form) = (self.servers, self.form());
        let mut tries = Tries::new(servers, Effort::waiting(self.end, servers.timeout));
        let (mut is_repeat, had_strays, mut left_open) = (false, self.has_strays, Vec::new());
        loop {
            let (request, wait) = request(self.left());
            let waits = !wait.is_zero();
            let turn = match waits {
                true => None,
                false => Some(tries.turn().await?),
            };
            let node = tries.node;
            let mut attempt = Box::pin(form.fetch(servers, node, request));
            self.has_strays = true;
            let fault = tokio::select! {
                biased;
                outcome = &mut attempt => match outcome {
                    Ok(granted) => return Ok(granted),
                    Err(fault) => fault,
                },
                () = sleep_until(tries.limit(wait)) => Fault::Silent,
                fault = stalled(servers, node), if waits => fault,
                () = overdue(servers, node, self.end), if waits && is_repeat && !self.polls => {
                    return Err(Error::new(ErrorKind::Busy, "the wait is over"));
                }
            };
            drop(turn);
            // Hanging up would give the place away before the repeat has taken it over.
            let is_kept = self.polls && left_open.len() < MAX_LEFT_OPEN;
            left_open.extend(is_kept.then_some(attempt));
            // Before the pause, during which the caller may leave.
            self.has_strays = had_strays || tries.reached || fault.may_have_acted();
            tries.failed(fault).await?;
            is_repeat = true;
        }
    }

    fn left(&self) -> Duration {
        left_until(self.end, self.terms.wait)
    }

    /// It was granted, but a lease had ended by the time that a repeat got through.
    fn has_ended_unheard(&self, error: &Error) -> bool {
        error.code() == Some("stale_token") && self.is_in_doubt()
    }

    /// It may have a grant whose answer nobody read, or a place that is kept.
    pub fn is_in_doubt(&self) -> bool {
        self.has_strays || self.has_place
    }

    /// A server forgets a `busy`. So a stray could still be granted, and its session would keep that.
    pub fn leaves_key_open(&self, error: &Error) -> bool {
        error.code() == Some("busy") && self.has_strays && self.terms.session.is_some()
    }

    fn is_worth_another(&self, error: &Error) -> bool {
        match error.kind() {
            // This side ended the wait. One last try, without waiting, says who is in the way.
            ErrorKind::Busy if error.code().is_none() => true,
            // A server ends every wait at its `limits.wait`, and refuses a holder at once.
            ErrorKind::Busy if self.terms.wait == FOREVER => {
                error.occupancy().is_some_and(|lock| {
                    let mut owners = lock.holders.iter().map(|holder| holder.owner.as_deref());
                    !owners.any(|owner| owner == Some(&self.owner))
                })
            }
            _ => false,
        }
    }

    pub fn form(&self) -> Form {
        match self.target.kind {
            Kind::Single if self.terms.hold => Form::Stream,
            Kind::Single => Form::Grant,
            Kind::All | Kind::Pool(_) => Form::Set,
        }
    }

    /// With a new idempotency key, and without a wait. It leaves out what an older server would
    /// refuse, unless that was asked for.
    fn request(&self) -> Result<Request, Error> {
        let terms = &self.terms;
        let fails = terms.on_deadlock == OnDeadlock::Fail;
        Ok(self
            .target
            .acquire()?
            .with("owner", Some(&self.owner))
            .with("session", terms.session.as_ref())
            .with("hold", (self.form() == Form::Stream).then_some(true))
            .with("reentrant", Some(terms.reentrant))
            .with("lease", terms.lease.map(duration::format))
            .with("grace", terms.grace.map(duration::format))
            .with("max_hold", terms.max_hold.map(duration::format))
            .with("min_hold", terms.min_hold.map(duration::format))
            .with("mode", terms.shared.then_some("shared"))
            .with("max_holders", terms.max_holders)
            .with("weight", terms.weight)
            .with("priority", (terms.priority != 0).then_some(terms.priority))
            .with("on_deadlock", fails.then_some("fail"))
            .with("note", terms.note.as_ref()))
    }
}
