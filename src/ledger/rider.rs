//! A stake that is made in the same call as the grant or the place that it stands for.
//!
//! That saves the acquire a round trip. Nothing depends on it: a rider gets one try, and a request
//! whose stake has not been made makes it afterwards.

use std::ops::Range;

use crate::rules::{Answer, Claim, Id, Millis, Name, Op, SessionOp, Tenure, WAITERS};

pub struct Rider {
    /// The session's record.
    pub record: Name,
    pub op: Op,
    request: Id,
    tenure: Tenure,
    /// The session's deadline, as far as the lock has it.
    until: Millis,
    /// The place of the lock's commit in the call.
    follows: usize,
}

impl Rider {
    /// The stake that this answer calls for. Its token may still be a stand-in of that call.
    pub fn of((name, follows): (&Name, usize), claim: &Claim, answer: &Answer) -> Option<Self> {
        let bond = claim.bond.filter(|_| claim.set.is_none())?;
        let (tenure, token, until) = match answer {
            Answer::Granted { holder, .. } => (holder.tenure(), holder.token, holder.expires_at),
            Answer::Queued(_) => (WAITERS, 0, 0),
            _ => return None,
        };
        let enrol = SessionOp::Enrol {
            name: name.clone(),
            tenure,
            token,
        };
        Some(Self {
            record: Name::of_session(bond.session),
            op: Op::session(bond.session, Some(&claim.api_key), enrol),
            request: claim.request,
            until: until.max(bond.until),
            tenure,
            follows,
        })
    }

    /// Its request and tenure, if the session's answer leaves that request nothing to do. A later
    /// deadline is from a heartbeat that has missed the stake, and must still reach the lock.
    pub fn settled_by(&self, answer: &Answer) -> Option<(Id, Tenure)> {
        matches!(answer, Answer::Session(state) if state.session.deadline() <= self.until)
            .then_some((self.request, self.tenure))
    }

    /// The commits that must hold for these riders, which are in the order of their call. Any that
    /// lie between are needless, and at worst cost a second call.
    pub fn followed(riders: &[Self]) -> Range<usize> {
        let ends = riders.first().zip(riders.last());
        ends.map_or(0..0, |(first, last)| first.follows..last.follows + 1)
    }
}
