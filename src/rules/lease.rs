//! One lease: its terms, its counts, and when it ends.

use smol_str::SmolStr;

use super::{
    id::Id,
    label::Traits,
    op::{Claim, Refusal},
    room::Need,
    session::Bond,
    tagged::tagged,
    time::Millis,
    view::Holder,
};

tagged! {
    Lease {
        /// Its first token, which numbers its row for good.
        0 token: u64,
        1 owner: SmolStr,
        /// The API key's name.
        2 api_key: SmolStr,
        /// The holder's address.
        3 client: SmolStr,
        4 note: SmolStr,
        5 shared: bool,
        6 max_holders: u32,
        7 acquired_at: Millis,
        /// The last millisecond that its holder has been promised. It never moves earlier. What a
        /// session has been promised is in its counts, and ends with them.
        8 promised_until: Millis,
        /// The last renewal by or for the holder.
        9 renewed_at: Millis,
        /// The first grant's terms, as in its claim.
        10 fixed_ms: Millis,
        11 grace_ms: Millis,
        12 max_hold_ms: Millis,
        /// One for each release that it still takes to end it, oldest first.
        13 counts: Vec<Count>,
        /// The last few counts that were released, for a withdrawal that comes late.
        14 released: Vec<Count>,
        /// It has had a stream, which will want to know why it ended.
        15 streamed: bool,
        /// Its holder has a stream open, so any silence is not the holder's.
        16 attached: bool,
        17 released_since_renewal: bool,
        18 weight: u32,
        /// The tokens of its last upgrade and of the one before, or zero.
        19 upgraded: u64,
        20 upgraded_before: u64,
    }
}

tagged! {
    /// The first grant or a re-entry. What it adds to the lease ends with it.
    Count {
        0 op: Id,
        1 fingerprint: Option<Id>,
        /// The requests that were answered with it. It is undone when all have withdrawn.
        2 requests: Vec<Id>,
        /// The `count` in its answer.
        3 number: u32,
        /// When it was granted: a sign of life.
        4 at: Millis,
        /// When a repeat last got its answer.
        5 repeated_at: Millis,
        6 min_hold_ms: Millis,
        /// The rest is only for a re-entry, and as in its claim.
        7 grace_ms: Millis,
        8 grace_given: bool,
        9 max_hold_ms: Millis,
        10 note: SmolStr,
        /// Set if it belongs to a session.
        11 bond: Option<Bond>,
        /// With that, the request that began its session's tenure.
        12 tenure: Id,
    }
}

/// What a lease's first terms and its counts add up to.
struct Terms {
    max_hold_ms: Millis,
    /// Zero if it is fixed, or only sessions keep it.
    grace_ms: Millis,
    max_hold_at: Millis,
    /// How long sessions keep it, or zero.
    bonded_until: Millis,
}

impl Count {
    fn new(claim: &Claim, number: u32, now: Millis) -> Self {
        Self {
            op: claim.op(),
            fingerprint: claim.fingerprint(),
            requests: vec![claim.request],
            number,
            at: now,
            min_hold_ms: claim.min_hold_ms,
            bond: claim.bond,
            tenure: claim.bond.map(|_| claim.request).unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn session(&self) -> Option<Id> {
        self.bond.map(|bond| bond.session)
    }
}

impl Lease {
    pub fn grant(claim: &Claim, token: u64, now: Millis, w: Millis) -> Self {
        let mut lease = Self {
            token,
            owner: claim.owner.clone(),
            api_key: claim.api_key.clone(),
            client: claim.client.clone(),
            note: claim.note.clone(),
            shared: claim.shared,
            max_holders: claim.max_holders,
            weight: claim.weight,
            acquired_at: now,
            fixed_ms: claim.fixed_ms,
            grace_ms: claim.grace_ms,
            max_hold_ms: claim.max_hold_ms,
            counts: vec![Count::new(claim, 1, now)],
            ..Self::default()
        };
        lease.promise(claim.fixed_ms, now, w);
        lease
    }

    pub fn reenter(&mut self, claim: &Claim, now: Millis, w: Millis) {
        let mut count = Count {
            grace_ms: claim.grace_ms,
            grace_given: claim.grace_given,
            // What is in force must stay so if an older count goes first.
            max_hold_ms: if self.is_fixed() {
                claim.max_hold_ms
            } else {
                self.terms().max_hold_ms
            },
            note: claim.note.clone(),
            ..Count::new(claim, self.count() + 1, now)
        };
        // A session's counts have one tenure and one deadline.
        if let Some(bond) = claim.bond {
            self.extend(bond);
            count.bond = self.bond_to(bond.session).or(count.bond);
            count.tenure = self.tenure_of(bond.session).unwrap_or(count.tenure);
        }
        self.counts.push(count);
        self.promise(claim.fixed_ms, now, w);
    }

    pub fn upgrade(&mut self, token: u64) {
        (self.shared, self.upgraded_before, self.upgraded) = (false, self.upgraded, token);
    }

    /// The one that passes a token check.
    pub fn current_token(&self) -> u64 {
        self.token.max(self.upgraded)
    }

    pub fn need(&self) -> Need {
        Need {
            shared: self.shared,
            max_holders: self.max_holders,
            weight: self.weight,
        }
    }

    pub fn is_reentered_by(&self, claim: &Claim) -> bool {
        let is_pool = claim.set.as_ref().is_some_and(|set| set.is_pool);
        claim.reentrant && !is_pool && self.need().is_like(claim.need())
    }

    pub fn check_renewal(&self, fixed_ms: Millis, streamed: bool) -> Result<(), Refusal> {
        if fixed_ms > 0 && !self.is_fixed() {
            Err(Refusal::NotFixed)
        } else if streamed && !self.is_fixed() && !self.has_grace() {
            Err(Refusal::NeedsHeartbeats)
        } else {
            Ok(())
        }
    }

    /// A sign of life from the holder. A fixed lease then lasts `fixed_ms`, or its own length.
    pub fn renew(&mut self, fixed_ms: Millis, now: Millis, w: Millis) {
        self.renewed_at = self.renewed_at.max(now);
        self.released_since_renewal = false;
        self.promise(
            if fixed_ms > 0 {
                fixed_ms
            } else {
                self.fixed_ms
            },
            now,
            w,
        );
    }

    /// Sets the time to live. A fixed lease gets `fixed_ms`. A watchdog lease gets the least of W,
    /// what is left of the grace, and what is left of `max_hold`.
    pub fn promise(&mut self, fixed_ms: Millis, now: Millis, w: Millis) {
        let until = if self.has_grace() {
            self.unbonded_end().min(now + w)
        } else {
            now + fixed_ms
        };
        self.promised_until = self.promised_until.max(until);
    }

    /// For a caller outside the sessions that keep it, who will not hear if one of them lets go.
    pub fn promise_bonded_time(&mut self, until: Millis) {
        self.promised_until = self.promised_until.max(self.bonded_until().min(until));
    }

    /// A heartbeat of this session.
    pub fn extend(&mut self, bond: Bond) {
        for count in &mut self.counts {
            if count.session() == Some(bond.session) {
                count.bond = count.bond.max(Some(bond));
            }
        }
    }

    /// The first grant's grace goes with the last count that is no session's.
    pub fn remove_count(&mut self, index: usize) -> Count {
        let count = self.counts.remove(index);
        if self.newest_count_of(None).is_none() {
            self.grace_ms = 0;
        }
        count
    }

    /// Among the counts of a session, or among those of none.
    pub fn newest_count_of(&self, session: Option<Id>) -> Option<usize> {
        self.counts
            .iter()
            .rposition(|count| count.session() == session)
    }

    pub fn bonds(&self) -> impl DoubleEndedIterator<Item = Bond> {
        self.counts.iter().filter_map(|count| count.bond)
    }

    pub fn tenure_of(&self, session: Id) -> Option<Id> {
        Some(self.counts[self.newest_count_of(Some(session))?].tenure)
    }

    pub fn bond_to(&self, session: Id) -> Option<Bond> {
        self.bonds().filter(|bond| bond.session == session).max()
    }

    /// The last millisecond and the index of the first count that its session would stop keeping
    /// while another count lasts.
    pub fn first_lapse(&self) -> Option<(Millis, usize)> {
        let until = |count: &Count| count.bond.map_or(Millis::MAX, |bond| bond.until);
        let last = self.counts.iter().map(until).max()?;
        let first = self.counts.iter().map(until).zip(0..).min();
        first.filter(|(until, _)| *until < last)
    }

    pub fn attach(&mut self) {
        (self.streamed, self.attached) = (true, true);
    }

    /// Replaces the note, and those of its re-entries.
    pub fn set_note(&mut self, note: &SmolStr) {
        self.note = note.clone();
        for count in &mut self.counts {
            count.note = SmolStr::default();
        }
    }

    pub fn shown_note(&self) -> &SmolStr {
        let mut notes = self.counts.iter().map(|count| &count.note);
        notes.rfind(|note| !note.is_empty()).unwrap_or(&self.note)
    }

    pub fn count(&self) -> u32 {
        self.counts.len() as u32
    }

    /// Its counts, the released ones too.
    pub fn all_counts(&self) -> impl Iterator<Item = &Count> {
        self.counts.iter().chain(&self.released)
    }

    pub fn is_fixed(&self) -> bool {
        !self.has_grace() && self.bonds().next().is_none()
    }

    /// Whether renewals and streams are signs of life that keep it.
    pub fn has_grace(&self) -> bool {
        self.terms().grace_ms > 0
    }

    pub fn bonded_until(&self) -> Millis {
        self.terms().bonded_until
    }

    pub fn max_hold_at(&self) -> Millis {
        self.terms().max_hold_at
    }

    /// Whether its holder has renewed it, and so knows of it.
    pub fn is_confirmed(&self) -> bool {
        self.renewed_at > 0
    }

    /// The last millisecond that it lasts if the holder stays silent.
    pub fn ends_at(&self) -> Millis {
        self.unbonded_end().max(self.bonded_until())
    }

    /// Its time to live without its sessions, while its lock has been renewed until then.
    pub fn unbonded_expiry(&self, renewed_until: Millis) -> Millis {
        self.unbonded_end()
            .min(renewed_until)
            .max(self.promised_until)
    }

    fn unbonded_end(&self) -> Millis {
        match self.terms() {
            Terms { grace_ms: 0, .. } => self.promised_until,
            terms => (self.last_seen_at() + terms.grace_ms)
                .min(terms.max_hold_at)
                .max(self.promised_until),
        }
    }

    /// Whether no sign of life from a stream could make it last past `until`.
    pub fn is_final_at(&self, until: Millis) -> bool {
        let terms = self.terms();
        terms.grace_ms == 0 || until >= terms.max_hold_at
    }

    /// The end of the longest `min_hold` among its counts, or zero.
    pub fn reserves_until(&self) -> Millis {
        match self.all_counts().map(|count| count.min_hold_ms).max() {
            Some(min_hold_ms @ 1..) => self.acquired_at + min_hold_ms,
            _ => 0,
        }
    }

    pub fn traits(&self) -> Traits<'_> {
        Traits {
            owner: &self.owner,
            api_key: &self.api_key,
            client: &self.client,
            session: self.bonds().next_back().map(|bond| bond.session),
        }
    }

    /// As it is shown while its lock has been renewed until `renewed_until`.
    pub fn holder(&self, renewed_until: Millis) -> Holder {
        let terms = self.terms();
        let expires_at = self.unbonded_expiry(renewed_until).max(terms.bonded_until);
        let heartbeats = self
            .bonds()
            .map(|bond| bond.until.saturating_sub(bond.ttl_ms));
        Holder {
            token: self.current_token(),
            row: self.token,
            weight: self.weight,
            owner: self.owner.clone(),
            api_key: self.api_key.clone(),
            client: self.client.clone(),
            note: self.shown_note().clone(),
            shared: self.shared,
            max_holders: self.max_holders,
            count: self.count(),
            grace_ms: self
                .bonds()
                .map(|bond| bond.ttl_ms)
                .fold(terms.grace_ms, Millis::max),
            acquired_at: self.acquired_at,
            last_seen_at: heartbeats.fold(self.last_seen_at(), Millis::max),
            expires_at,
            ends_at: self.ends_at(),
            is_final: self.is_final_at(expires_at),
            session: self.traits().session,
            max_hold_at: Some(terms.max_hold_at)
                .filter(|&at| at < Millis::MAX)
                .unwrap_or(0),
            ..Holder::default()
        }
    }

    fn last_seen_at(&self) -> Millis {
        // A later count can have an earlier time, by a better estimate of the store's clock.
        let entries = self.counts.iter().map(|count| count.at);
        entries.fold(self.renewed_at.max(self.acquired_at), Millis::max)
    }

    /// A re-entry without `lease` gives a fixed lease the watchdog, on the re-entry's terms. A
    /// watchdog lease keeps its terms, except for a longer grace that was asked for.
    fn terms(&self) -> Terms {
        let (mut grace_ms, mut max_hold_ms) = (self.grace_ms, self.max_hold_ms);
        let mut is_fixed = self.fixed_ms > 0 && grace_ms == 0;
        for count in &self.counts {
            if is_fixed && (count.grace_ms > 0 || count.bond.is_some()) {
                (is_fixed, max_hold_ms) = (false, count.max_hold_ms);
            }
            if grace_ms == 0 || count.grace_given {
                grace_ms = grace_ms.max(count.grace_ms);
            }
        }
        let max_hold_at = match max_hold_ms {
            0 => Millis::MAX,
            _ => self.acquired_at + max_hold_ms,
        };
        let bonded_until = self.bonds().map(|bond| bond.until).max();
        Terms {
            max_hold_ms,
            grace_ms,
            max_hold_at,
            bonded_until: bonded_until.unwrap_or(0).min(max_hold_at),
        }
    }
}
