//! What can be asked of one lock, and the answers.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{
    circles::{CycleStep, Scene},
    event::Cause,
    id::{Id, NodeId},
    name::Name,
    quota::Quota,
    rank::{Order, Rank},
    room::Need,
    session::{Bond, Parting, Session, SessionState, Tenure},
    set::{Decider, Set, Standing, Step},
    tagged::{resolve, tagged},
    time::Millis,
    view::{Foreign, Holder, LockState},
    waiter::Place,
};

#[derive(Clone, Debug)]
pub enum Op {
    /// If the lock is busy and `waits` is set, takes or keeps a place in its queue; otherwise
    /// gives that place up. `place` is from an earlier attempt of this request.
    Acquire {
        claim: Arc<Claim>,
        waits: bool,
        place: Option<Place>,
    },
    /// Takes back an acquire whose caller got no grant: its place, or the grant itself.
    Withdraw { op: Id, request: Id },
    /// Ends an acquire whose node cannot see it through. As a withdrawal, but its place is kept.
    Suspend {
        claim: Arc<Claim>,
        place: Option<Place>,
    },
    /// One lock's part in taking a set. `place` is the one that this request has been told.
    Step {
        claim: Arc<Claim>,
        step: Step,
        place: Option<Place>,
    },
    /// Asks a set's decider about an earmark that is overdue at the lock `name`.
    Verdict {
        decider: Decider,
        name: Name,
        op: Id,
    },
    /// Brings that answer back.
    Conclude {
        op: Id,
        decider: Decider,
        is_decided: bool,
    },
    /// Lists the sets that this owner's lease keeps waiting.
    Blocked { api_key: SmolStr, owner: SmolStr },
    /// Moves a waiter forward.
    Advance { op: Id, rank: Rank },
    /// Tells a waiter that it is in a deadlock.
    Refuse { op: Id, cycle: Vec<CycleStep> },
    /// Shows all leases and waiters, for finding deadlocks.
    Survey,
    Renew {
        caller: Caller,
        /// Zero for the lease's own length.
        fixed_ms: Millis,
        note: Option<SmolStr>,
        streamed: bool,
    },
    Release {
        caller: Caller,
        keyed: Option<Keyed>,
    },
    /// Ends the lease with this token, or all of them.
    Break {
        token: Option<u64>,
        by: SmolStr,
        reason: SmolStr,
        keyed: Option<Keyed>,
    },
    /// Shows the lock with at most this many waiters. With a token, only if that lease is current.
    Inspect { token: Option<u64>, waiters: usize },
    /// Shows at most this many of the waiters behind another.
    Queue { after: Option<Order>, limit: usize },
    /// Removes an owner's waiters: those of one API key, or of all.
    Evict {
        owner: SmolStr,
        api_key: Option<SmolStr>,
        keyed: Option<Keyed>,
    },
    /// A heartbeat, for one of a session's stakes.
    Extend { bond: Bond, tenure: Tenure },
    /// The end of that session. `by` is who ended it, if that was not its own API key.
    Dismiss {
        session: Id,
        tenure: Tenure,
        by: SmolStr,
    },
    /// For a session's own record.
    Session(Box<SessionCall>),
    /// Only what every operation does: ends what has run out, and serves whoever is next.
    Look,
    /// Says that this node, and so its waiters, are still there.
    Refresh,
    /// A sign of life for a holder with an open stream.
    KeepAlive { token: u64 },
    /// That holder has closed its stream.
    Detach { token: u64 },
    /// The watchdog's renewal, if this node is the lock's keeper or may become it.
    Attend,
    /// Makes this node the keeper, if that is now a node which is gone.
    TakeOver { from: NodeId },
}

impl Op {
    /// For the record of this session, which must belong to `api_key` if that is given.
    pub fn session(id: Id, api_key: Option<&SmolStr>, op: SessionOp) -> Self {
        let (id, api_key) = (Some(id), api_key.cloned());
        Self::Session(Box::new(SessionCall { id, api_key, op }))
    }

    /// Whether a store that is full refuses it. The rest only finish or undo what has begun.
    pub fn asks_for_room(&self) -> bool {
        match self {
            Self::Acquire { .. } => true,
            Self::Step { step, .. } => {
                matches!(step, Step::Earmark(_) | Step::Take(_) | Step::EndWait)
            }
            Self::Session(call) => matches!(call.op, SessionOp::Open { .. }),
            _ => false,
        }
    }

    /// Whether a caller will act on the answer. Replicas must then have what it rests on: a
    /// primary that has been replaced unawares could be wrong about it.
    pub fn is_relied_on(&self) -> bool {
        !matches!(
            self,
            Self::Inspect { token: None, .. }
                | Self::Queue { .. }
                | Self::Blocked { .. }
                | Self::Advance { .. }
                | Self::Survey
                | Self::Look
                | Self::Refresh
                | Self::Detach { .. }
        )
    }
}

#[derive(Clone, Debug)]
pub struct SessionCall {
    /// None for whichever session the record has.
    pub id: Option<Id>,
    /// The API key that it must belong to, if any.
    pub api_key: Option<SmolStr>,
    pub op: SessionOp,
}

#[derive(Clone, Debug)]
pub enum SessionOp {
    /// A repeat finds the session that is there, and counts as a heartbeat.
    Open {
        session: Session,
        no_room: Option<Refusal>,
    },
    Check,
    /// A heartbeat that arrived `at`, whose sender has heard of all up to a `seq`. Lists all stakes.
    Beat {
        at: Millis,
        heard: u64,
        /// How long its answer may be held back.
        wait_ms: Millis,
    },
    /// Makes a stake.
    Enrol {
        name: Name,
        tenure: Tenure,
        /// The lease's token now, which an upgrade changes.
        token: u64,
    },
    Strike(Vec<Parting>),
    /// Lists the stakes that are lost.
    Losses,
    /// Lists all stakes, for their counts and waiters to be dismissed before `Forget`.
    End(Option<Keyed>),
    Forget(Option<Keyed>),
}

/// A request with an idempotency key.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Keyed {
    /// The same for all its repeats.
    pub op: Id,
    /// A digest of its parameters.
    pub fingerprint: Id,
}

tagged! {
    /// What one acquire asks of one lock. It is stored only in an earmark.
    Claim {
        0 request: Id,
        1 keyed: Option<Keyed>,
        2 owner: SmolStr,
        /// The API key's name.
        3 api_key: SmolStr,
        /// The caller's address.
        4 client: SmolStr,
        5 note: SmolStr,
        6 shared: bool,
        7 max_holders: u32,
        8 weight: u32,
        /// At most one of these two is set, and neither under a session.
        9 fixed_ms: Millis,
        10 grace_ms: Millis,
        /// A default grace never lengthens a lease on re-entry.
        11 grace_given: bool,
        12 max_hold_ms: Millis,
        13 min_hold_ms: Millis,
        14 bond: Option<Bond>,
    } unstored {
        reentrant: bool,
        streamed: bool,
        /// `keep_place`.
        keep_ms: Option<Millis>,
        /// With that, the earliest and the latest that the request can have arrived, as no node knows
        /// the store's clock exactly. The newest of an operation's requests has its place.
        asked: Range<Millis>,
        /// Why its node takes on nothing new. A repeat or a re-entry still gets its answer.
        no_room: Option<Refusal>,
        /// Why it may not join a queue, though it may have a free lock.
        no_place: Option<Refusal>,
        priority: i8,
        rank: Rank,
        fails_on_deadlock: bool,
        /// Its owner may hold other locks, so it wants to hear of the sets ahead before it queues.
        may_pass: bool,
        /// It will ask again if only earmarks are in the way.
        may_retry: bool,
        /// With this, it only waits. Steps get it the lock.
        set: Option<Arc<Set>>,
        /// With this, it asks for another mode for a lease that it has.
        conversion: Option<Box<Conversion>>,
    }
}

/// A renewal that changes the lease's mode.
#[derive(Clone, Debug, PartialEq)]
pub struct Conversion {
    pub caller: Caller,
    pub note: Option<SmolStr>,
}

impl Claim {
    /// What all repeats of this request have in common.
    pub fn op(&self) -> Id {
        self.keyed.map_or(self.request, |keyed| keyed.op)
    }

    pub fn fingerprint(&self) -> Option<Id> {
        self.keyed.map(|keyed| keyed.fingerprint)
    }

    /// Whether this `busy` is only one poll of a wait that goes on.
    pub fn keeps_place_in(&self, state: &LockState) -> bool {
        self.keep_ms > Some(0) && state.position > 0
    }

    /// Puts it under a session.
    pub fn bind(&mut self, bond: Bond, has_room: bool) {
        self.bond = Some(bond);
        self.no_room = (!has_room).then_some(Refusal::Limit("session_leases"));
    }

    pub fn need(&self) -> Need {
        Need {
            shared: self.shared,
            max_holders: self.max_holders,
            weight: self.weight,
        }
    }
}

/// Who renews or releases. At least one of `owner` and `token` is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Caller {
    pub api_key: SmolStr,
    /// May touch another API key's lease, by its token.
    pub admin: bool,
    /// Who such an admin is, for the history.
    pub by: SmolStr,
    pub owner: SmolStr,
    pub token: u64,
    /// For a release: one of this session's counts.
    pub session: Option<Id>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Done,
    /// `repeat` marks a later request under one idempotency key. It shows the first one's count.
    Granted {
        holder: Holder,
        repeat: bool,
    },
    Queued(Place),
    Busy(LockState),
    Standing(Box<Standing>),
    /// None if it is too early to say.
    Verdict(Option<bool>),
    Sets(Vec<Id>),
    Scene(Scene),
    Renewed(Holder),
    Released(Released),
    Broken(Broken),
    State(LockState),
    /// How many waiters.
    Evicted(u64),
    Session(SessionState),
    /// The lease of a `KeepAlive` or an `Extend` has ended.
    Gone(Cause),
    /// An `Extend` has found nothing, and that is no loss.
    Left,
    Refused(Refusal),
}

impl Answer {
    /// Fills in the numbers that the answer's commit drew.
    pub fn resolve(&mut self, stamp: u64) {
        if let Self::Busy(state) | Self::State(state) = self {
            for waiter in &mut state.waiters {
                resolve(&mut waiter.ticket, stamp);
            }
        }
        let holders = match self {
            Self::Granted { holder, .. } | Self::Renewed(holder) => std::slice::from_mut(holder),
            Self::Busy(state) | Self::State(state) => &mut state.holders,
            Self::Standing(standing) => {
                resolve(&mut standing.last, stamp);
                &mut standing.state.holders
            }
            Self::Verdict(_) | Self::Sets(_) | Self::Scene(_) => return,
            Self::Broken(broken) => &mut broken.holders,
            Self::Queued(place) => return resolve(&mut place.ticket, stamp),
            Self::Released(released) => return resolve(&mut released.token, stamp),
            Self::Done | Self::Evicted(_) | Self::Session(_) => return,
            Self::Gone(_) | Self::Left | Self::Refused(_) => return,
        };
        for holder in holders {
            holder.resolve(stamp);
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    NotHolder,
    StaleToken,
    /// The Redis key holds other data.
    NotALock,
    /// The lease is another API key's.
    Forbidden,
    /// A renewal gave `lease` for a watchdog lease.
    NotFixed,
    /// A renewal asked for a stream on a lease that only sessions keep.
    NeedsHeartbeats,
    SessionEnded,
    /// A heartbeat may wait only this long.
    WaitTooLong(Millis),
    /// The session is another API key's.
    ForeignSession,
    Evicted,
    Deadlock(Vec<CycleStep>),
    IdempotencyMismatch,
    /// Names the setting under `limits` that was reached.
    Limit(&'static str),
    /// The caller's API key may have only this many.
    Quota(Quota, u32),
    /// The node's watchdogs cannot keep up with the leases that it has.
    Behind,
    /// The store has lost data, and nothing is granted for this much longer.
    Paused(Millis),
}

tagged! {
    Released {
        0 owner: SmolStr,
        1 token: u64,
        /// What is left; at zero the lease has ended.
        2 count: u32,
    }
}

tagged! {
    Broken {
        /// False if the lock was free.
        0 released: bool,
        1 holders: Vec<Holder>,
        2 foreign: Vec<Foreign>,
    }
}
