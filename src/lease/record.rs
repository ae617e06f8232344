//! One lease, and when it ends. `store/redis/scripts/lease.lua` has the same rules.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Cause, Id, Millis, Name};

/// Tokens are unique only within a partition, so a lease is known by its name too.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LeaseId {
    pub name: Name,
    pub token: u64,
}

/// What one acquire asks for.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    /// The same for all repeats under one idempotency key; without one, `request`.
    pub op: Id,
    pub request: Id,
    /// A digest of the parameters. Empty without an idempotency key.
    pub fingerprint: Id,
    pub owner: SmolStr,
    pub key: SmolStr,
    pub client: SmolStr,
    pub note: SmolStr,
    pub shared: bool,
    pub max_holders: u32,
    pub fixed_ms: Millis,
    pub grace_ms: Millis,
    /// A default grace never lengthens a lease on re-entry.
    pub grace_given: bool,
    pub max_hold_ms: Millis,
    pub min_hold_ms: Millis,
    pub reentrant: bool,
    pub streamed: bool,
}

/// Who renews or releases. At least one of `owner` and `token` is set.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// The API key's name.
    pub key: SmolStr,
    /// May touch another key's lease, by its token.
    pub admin: bool,
    pub owner: SmolStr,
    pub token: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub token: u64,
    pub owner: SmolStr,
    /// The API key's name.
    pub key: SmolStr,
    /// The holder's address.
    pub client: SmolStr,
    pub note: SmolStr,
    pub shared: bool,
    pub max_holders: u32,
    pub acquired_at: Millis,
    /// The last millisecond that has been promised. It never moves earlier.
    pub expires_at: Millis,
    /// The grant, or the last renewal by or for the holder.
    pub seen_at: Millis,
    /// When each unreleased re-entry was made. Each is a sign of life only while it is here.
    pub reentries: Vec<Millis>,
    /// Zero for a watchdog lease.
    pub fixed_ms: Millis,
    pub grace_ms: Millis,
    pub max_hold_ms: Millis,
    /// The request that made it, so that this can be repeated or undone without a memo. Once a
    /// repeat has been given it too, their operation; empty once they have all withdrawn.
    pub op: Id,
    /// The node that renews and counts it.
    pub node: Id,
    /// When any other node may take it over.
    pub overdue_at: Millis,
    /// It has had a stream or an earlier node, so some other node may want to hear of it.
    pub followed: bool,
    /// Its holder has renewed it, and so knows of it: no withdrawal may end it.
    pub confirmed: bool,
    /// The operation of its last re-entry, until a renewal shows the holder the terms it left.
    pub reentered_by: Id,
}

/// What a re-entry found, so that it can be undone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PriorTerms {
    fixed_ms: Millis,
    grace_ms: Millis,
    max_hold_ms: Millis,
    reentered_by: Id,
}

impl Lease {
    pub fn grant(claim: &Claim, token: u64, node: &Id, now: Millis, w: Millis) -> Self {
        let mut lease = Self {
            token,
            owner: claim.owner.clone(),
            key: claim.key.clone(),
            client: claim.client.clone(),
            note: claim.note.clone(),
            shared: claim.shared,
            max_holders: claim.max_holders,
            acquired_at: now,
            expires_at: now + claim.fixed_ms,
            seen_at: now,
            reentries: Vec::new(),
            fixed_ms: claim.fixed_ms,
            grace_ms: claim.grace_ms,
            max_hold_ms: claim.max_hold_ms,
            op: claim.request.clone(),
            node: node.clone(),
            overdue_at: now + w / 2,
            followed: claim.streamed,
            confirmed: false,
            reentered_by: Id::default(),
        };
        lease.extend(now, w);
        lease
    }

    pub fn count(&self) -> u32 {
        self.reentries.len() as u32 + 1
    }

    pub fn is_fixed(&self) -> bool {
        self.fixed_ms > 0
    }

    pub fn is_held_by(&self, key: &str, owner: &str) -> bool {
        self.key == key && self.owner == owner
    }

    pub fn last_seen_at(&self) -> Millis {
        self.reentries
            .last()
            .map_or(self.seen_at, |&at| at.max(self.seen_at))
    }

    /// When it ends if the holder stays silent.
    pub fn ends_at(&self) -> Millis {
        if self.is_fixed() {
            return self.expires_at;
        }
        (self.last_seen_at() + self.grace_ms)
            .min(self.max_hold_at())
            .max(self.expires_at)
    }

    pub fn ttl_ms(&self, now: Millis) -> Millis {
        self.expires_at.saturating_sub(now)
    }

    /// No stream can carry it past `expires_at`.
    pub fn is_final(&self) -> bool {
        self.is_fixed() || self.expires_at >= self.max_hold_at()
    }

    /// Why it ended, once it has run its full course.
    pub fn cause_of_expiry(&self) -> Cause {
        if self.is_final() {
            Cause::Expired
        } else {
            Cause::Abandoned
        }
    }

    /// The watchdog's one rule: the time to live becomes the least of W, what is left of the
    /// grace, and what is left of `max_hold`.
    pub fn extend(&mut self, now: Millis, w: Millis) {
        self.expires_at = self.expires_at.max(self.ends_at().min(now + w));
    }

    /// A sign of life from the holder. A fixed lease then lasts `fixed_ms`, or its own length.
    pub fn renew(&mut self, fixed_ms: Millis, now: Millis, w: Millis) {
        self.seen_at = self.seen_at.max(now);
        (self.confirmed, self.reentered_by) = (true, Id::default());
        let length = if fixed_ms > 0 {
            fixed_ms
        } else {
            self.fixed_ms
        };
        self.expires_at = self.expires_at.max(now + length);
        self.extend(now, w);
    }

    pub fn reenter(&mut self, claim: &Claim, now: Millis, w: Millis) -> PriorTerms {
        let prior = PriorTerms {
            fixed_ms: self.fixed_ms,
            grace_ms: self.grace_ms,
            max_hold_ms: self.max_hold_ms,
            reentered_by: std::mem::replace(&mut self.reentered_by, claim.op.clone()),
        };
        self.reentries.push(now);
        self.followed |= claim.streamed;
        if !self.is_fixed() {
            if claim.grace_given {
                self.grace_ms = self.grace_ms.max(claim.grace_ms);
            }
        } else if claim.fixed_ms > 0 {
            self.expires_at = self.expires_at.max(now + claim.fixed_ms);
        } else {
            (self.fixed_ms, self.grace_ms) = (0, claim.grace_ms);
            self.max_hold_ms = claim.max_hold_ms;
        }
        self.extend(now, w);
        prior
    }

    /// Goes back to the terms before the re-entry `op`, unless the holder has been shown the new
    /// ones since. The time to live stays, because a stream may have been promised it.
    pub fn restore(&mut self, op: &Id, prior: PriorTerms) {
        if self.reentered_by == *op {
            (self.fixed_ms, self.grace_ms) = (prior.fixed_ms, prior.grace_ms);
            (self.max_hold_ms, self.reentered_by) = (prior.max_hold_ms, prior.reentered_by);
        }
    }

    fn max_hold_at(&self) -> Millis {
        if self.max_hold_ms > 0 {
            self.acquired_at + self.max_hold_ms
        } else {
            Millis::MAX
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const W: Millis = 30;

    fn grant(claim: Claim) -> Lease {
        Lease::grant(&claim, 1, &Id::default(), 1000, W)
    }

    #[test]
    fn the_watchdog_stops_at_the_end_of_the_grace() {
        let mut lease = grant(Claim {
            grace_ms: 50,
            ..Claim::default()
        });
        assert_eq!((lease.expires_at, lease.ends_at()), (1030, 1050));
        lease.extend(1025, W);
        assert_eq!(
            (lease.expires_at, lease.cause_of_expiry()),
            (1050, Cause::Abandoned)
        );
    }

    #[test]
    fn no_sign_of_life_passes_max_hold() {
        let mut lease = grant(Claim {
            grace_ms: 500,
            max_hold_ms: 40,
            ..Claim::default()
        });
        lease.renew(0, 1029, W);
        assert_eq!(
            (lease.ends_at(), lease.cause_of_expiry()),
            (1040, Cause::Expired)
        );
    }

    #[test]
    fn a_released_reentry_is_no_sign_of_life_but_its_promise_stands() {
        let claim = Claim {
            grace_ms: 100,
            ..Claim::default()
        };
        let mut lease = grant(claim.clone());
        lease.reenter(&claim, 1090, W);
        assert_eq!(lease.ends_at(), 1190);
        lease.reentries.pop();
        assert_eq!(lease.ends_at(), 1120);
    }

    #[test]
    fn a_fixed_lease_moves_only_later_and_only_for_its_holder() {
        let mut lease = grant(Claim {
            fixed_ms: 20,
            ..Claim::default()
        });
        lease.extend(1010, W);
        lease.renew(5, 1010, W);
        assert_eq!(lease.ends_at(), 1020);
        lease.renew(0, 1010, W);
        assert_eq!(lease.ends_at(), 1030);
    }
}
