//! Random operations that collide often: few names, owners and idempotency keys.

use std::sync::Arc;

use fastrand::Rng;
use smol_str::{SmolStr, format_smolstr};

use crate::{
    lease::{Caller, Claim, Id, Millis, Name, NameFilter},
    store::{Op, Reply},
};

pub const NAMES: [&str; 3] = ["a", "a/é", "{a}"];
/// How many recent acquires and tokens later operations may refer to.
const RECENT: usize = 8;

pub struct Generator {
    pub rng: Rng,
    /// The lengths of leases, graces and reservations.
    lengths: &'static [Millis],
    ids: u64,
    /// With the ticket of each, if it was queued.
    acquires: Vec<(Name, Arc<Claim>, u64)>,
    tokens: Vec<(Name, u64)>,
}

impl Generator {
    pub fn new(seed: u64, lengths: &'static [Millis]) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            lengths,
            ids: 0,
            acquires: Vec::new(),
            tokens: Vec::new(),
        }
    }

    pub fn learn(&mut self, op: &Op, reply: &Reply) {
        let Op::Acquire { name, claim, .. } = op else {
            return;
        };
        self.acquires
            .retain(|(_, other, _)| other.request != claim.request);
        match reply {
            Reply::Queued { ticket, .. } => {
                self.acquires.push((name.clone(), claim.clone(), *ticket))
            }
            Reply::Granted { lease, .. } => {
                self.acquires.push((name.clone(), claim.clone(), 0));
                self.tokens.push((name.clone(), lease.token));
            }
            _ => {}
        }
    }

    pub fn op(&mut self) -> Op {
        let any = Name::stored(self.pick(&NAMES));
        let (name, token) = recent(&mut self.rng, &self.tokens).unwrap_or((any.clone(), 1));
        match self.rng.u32(..100) {
            0..25 => {
                let claim = Arc::new(self.claim(&any));
                Op::Acquire {
                    name: any,
                    claim,
                    queue: self.one_in(3),
                    ticket: 0,
                }
            }
            25..55 => self.follow_up(),
            55..62 => Op::Renew {
                name,
                caller: self.caller(token),
                fixed_ms: self.sometimes(3),
                note: self.pick(&[None, Some(""), Some("n")]).map(SmolStr::new),
                streamed: self.one_in(4),
            },
            62..76 => {
                let (op, fingerprint) = self.identity("release", &name);
                Op::Release {
                    name,
                    op,
                    fingerprint,
                    caller: self.caller(token),
                }
            }
            76..80 => {
                let (op, fingerprint) = self.identity("break", &name);
                Op::Break {
                    name,
                    op,
                    fingerprint,
                    token: self.pick(&[0, token]),
                    by: "ops".into(),
                    reason: "why".into(),
                }
            }
            80..82 => Op::Check {
                name: any,
                waiters: self.rng.usize(..4),
            },
            82..84 => Op::Inspect {
                name: any,
                waiters: self.rng.usize(..4),
            },
            84..91 => Op::Tick {
                name,
                token,
                alive: self.rng.bool(),
            },
            91..94 => Op::Adopt { name: any },
            94..96 => Op::Sweep {
                limit: self.rng.usize(..4),
            },
            96..98 => Op::Names {
                prefix: self.text(),
                after: self.text(),
                limit: self.rng.usize(..4),
            },
            _ => Op::Events {
                from: 0,
                count: u64::MAX,
                filter: NameFilter {
                    text: self.text(),
                    exact: self.rng.bool(),
                },
            },
        }
    }

    /// What a node may send next for an acquire that was queued or granted.
    fn follow_up(&mut self) -> Op {
        let Some((name, claim, ticket)) = recent(&mut self.rng, &self.acquires) else {
            return Op::Sweep { limit: 1 };
        };
        let choice = self.rng.u32(..6);
        if choice == 0 {
            return Op::Refresh {
                name,
                ops: vec![claim.op.clone()],
            };
        }
        // As in a node, a request goes on only once it has been queued again.
        self.acquires
            .retain(|(_, other, _)| other.request != claim.request);
        if choice > 2 && ticket > 0 {
            Op::Acquire {
                name,
                claim,
                queue: choice > 3,
                ticket,
            }
        } else if choice < 3 || !claim.fingerprint.is_empty() {
            if choice == 1 || claim.fingerprint.is_empty() {
                return Op::Withdraw {
                    name,
                    op: claim.op.clone(),
                    request: claim.request.clone(),
                };
            }
            let claim = Arc::new(Claim {
                request: self.id(),
                ..(*claim).clone()
            });
            Op::Acquire {
                name,
                claim,
                queue: true,
                ticket: 0,
            }
        } else {
            Op::Inspect {
                name,
                waiters: usize::MAX,
            }
        }
    }

    fn claim(&mut self, name: &Name) -> Claim {
        let (op, fingerprint) = self.identity("acquire", name);
        let (shared, fixed_ms) = (self.rng.bool(), self.sometimes(2));
        let watched = Millis::from(fixed_ms == 0);
        Claim {
            request: if fingerprint.is_empty() {
                op.clone()
            } else {
                self.id()
            },
            op,
            fingerprint,
            owner: self.owner(),
            key: self.key(),
            client: "127.0.0.1".into(),
            note: self.pick(&["", "n", "é"]).into(),
            shared,
            max_holders: if shared {
                self.pick(&[0, 0, 0, 1, 2, 4])
            } else {
                0
            },
            fixed_ms,
            grace_ms: watched * self.pick(self.lengths),
            grace_given: self.rng.bool(),
            max_hold_ms: watched * self.sometimes(4),
            min_hold_ms: if shared { 0 } else { self.sometimes(8) },
            reentrant: !self.one_in(6),
            streamed: self.one_in(4),
        }
    }

    /// An operation's id and fingerprint. The idempotency keys in use change over the run.
    fn identity(&mut self, kind: &str, name: &Name) -> (Id, Id) {
        if self.one_in(5) {
            (
                format_smolstr!("{kind}{name}{}", self.ids / 20),
                self.pick(&["f", "f", "f", "g"]).into(),
            )
        } else {
            (self.id(), Id::default())
        }
    }

    pub fn caller(&mut self, token: u64) -> Caller {
        let any = self.owner();
        let (owner, token) = self.pick(&[("", token), ("", token), (&any, 0), (&any, token)]);
        Caller {
            key: self.key(),
            admin: self.one_in(3),
            owner: owner.into(),
            token,
        }
    }

    fn id(&mut self) -> Id {
        self.ids += 1;
        format_smolstr!("{:022x}", self.ids)
    }

    pub fn owner(&mut self) -> SmolStr {
        self.pick(&["ann", "ann", "bob", "cat", "dan"]).into()
    }

    fn key(&mut self) -> SmolStr {
        if self.one_in(8) { "ci" } else { "" }.into()
    }

    fn text(&mut self) -> String {
        self.pick(&["", "a", "a/", "b", "{a}"]).into()
    }

    /// A length one time in `n`, else zero.
    fn sometimes(&mut self, n: u32) -> Millis {
        Millis::from(self.one_in(n)) * self.pick(self.lengths)
    }

    fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}

fn recent<T: Clone>(rng: &mut Rng, all: &[T]) -> Option<T> {
    rng.choice(&all[all.len().saturating_sub(RECENT)..])
        .cloned()
}
