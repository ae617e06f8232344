//! Short ways to write operations. Unless they take a name, they are about `lock()`.

use std::sync::Arc;

use crate::{
    lease::{Caller, Claim, Id, Ids, Millis, Name},
    store::Op,
};

/// Longer than any test, however slow the machine.
pub const W: Millis = 600_000;
pub const HOUR: Millis = 3_600_000;

pub fn lock() -> Name {
    Name::stored("a")
}

pub fn new_id() -> Id {
    Ids::random().next()
}

/// A new request for an exclusive watchdog lease.
pub fn claim(owner: &str) -> Claim {
    let id = new_id();
    Claim {
        op: id.clone(),
        request: id,
        owner: owner.into(),
        grace_ms: HOUR,
        reentrant: true,
        ..Claim::default()
    }
}

pub fn fixed(owner: &str, fixed_ms: Millis) -> Claim {
    Claim {
        fixed_ms,
        grace_ms: 0,
        ..claim(owner)
    }
}

pub fn shared(owner: &str, max_holders: u32) -> Claim {
    Claim {
        shared: true,
        max_holders,
        ..claim(owner)
    }
}

pub fn reserving(owner: &str, min_hold_ms: Millis) -> Claim {
    Claim {
        min_hold_ms,
        ..claim(owner)
    }
}

/// A new request under the owner's one idempotency key.
pub fn keyed(owner: &str) -> Claim {
    Claim {
        op: Ids::digest(&[owner]),
        fingerprint: "f".into(),
        ..claim(owner)
    }
}

pub fn owner(owner: &str) -> Caller {
    Caller {
        owner: owner.into(),
        ..Caller::default()
    }
}

pub fn token(token: u64) -> Caller {
    Caller {
        token,
        ..Caller::default()
    }
}

pub fn acquire_named(name: &str, claim: &Claim) -> Op {
    Op::Acquire {
        name: Name::stored(name),
        claim: Arc::new(claim.clone()),
        queue: false,
        ticket: 0,
    }
}

pub fn acquire(claim: &Claim) -> Op {
    acquire_named(lock().as_str(), claim)
}

pub fn wait(claim: &Claim, ticket: u64) -> Op {
    Op::Acquire {
        name: lock(),
        claim: Arc::new(claim.clone()),
        queue: true,
        ticket,
    }
}

pub fn withdraw(claim: &Claim) -> Op {
    Op::Withdraw {
        name: lock(),
        op: claim.op.clone(),
        request: claim.request.clone(),
    }
}

pub fn refresh(claim: &Claim) -> Op {
    Op::Refresh {
        name: lock(),
        ops: vec![claim.op.clone()],
    }
}

pub fn renew(caller: Caller, fixed_ms: Millis) -> Op {
    Op::Renew {
        name: lock(),
        caller,
        fixed_ms,
        note: None,
        streamed: false,
    }
}

pub fn annotate(caller: Caller, note: &str) -> Op {
    Op::Renew {
        name: lock(),
        caller,
        fixed_ms: 0,
        note: Some(note.into()),
        streamed: false,
    }
}

pub fn release_named(name: &str, caller: Caller) -> Op {
    Op::Release {
        name: Name::stored(name),
        op: new_id(),
        fingerprint: Id::default(),
        caller,
    }
}

pub fn release(caller: Caller) -> Op {
    release_named(lock().as_str(), caller)
}

pub fn keyed_release(caller: Caller, fingerprint: &str) -> Op {
    Op::Release {
        name: lock(),
        op: Ids::digest(&["release"]),
        fingerprint: fingerprint.into(),
        caller,
    }
}

pub fn force(token: u64) -> Op {
    Op::Break {
        name: lock(),
        op: new_id(),
        fingerprint: Id::default(),
        token,
        by: "ops".into(),
        reason: "stuck".into(),
    }
}

pub fn inspect() -> Op {
    Op::Inspect {
        name: lock(),
        waiters: usize::MAX,
    }
}

pub fn tick(token: u64, alive: bool) -> Op {
    Op::Tick {
        name: lock(),
        token,
        alive,
    }
}

pub fn adopt() -> Op {
    Op::Adopt { name: lock() }
}

pub fn sweep(limit: usize) -> Op {
    Op::Sweep { limit }
}
