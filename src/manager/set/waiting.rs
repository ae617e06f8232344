//! A set in its queues, and the end of its wait.

use std::{future::poll_fn, pin::Pin, task::Poll};

use tokio::sync::oneshot;

use super::{
    Seeker,
    member::{Member, Seen},
};
use crate::{
    manager::{
        acquires::{Patience, Turn, Unanswered},
        clerk::Command,
    },
    metrics::AcquireOutcome,
    node::{Failure, SetBusy},
    rules::{Answer, Refusal, Stance, Step},
    store::StoreError,
};

impl Seeker<'_> {
    pub(super) fn has_hope(&self) -> bool {
        let is_superseded = |member: &Member| member.stance() == Some(Stance::Superseded);
        self.those(|member| !member.is_hopeless()).len() >= self.take
            && !self.members.iter().any(is_superseded)
    }

    /// Returns the members that are open once there are enough. It returns none when the time is
    /// up, or a lock has news.
    pub(super) async fn wait(&mut self) -> Result<Vec<usize>, Failure> {
        self.permit = None;
        // An earmark that a failure has left is out of the queue, so its turn would not come.
        let earmarked = self.those(|member| member.stance() == Some(Stance::Earmarked));
        self.step(&earmarked, &Step::GiveBack).await?;
        for index in self.awaited() {
            self.enqueue(index);
        }
        let needed = self
            .take
            .saturating_sub(self.those(|it| it.is_sure()).len());
        let (mut turns, members) = (self.turns.subscribe(), &mut self.members);
        let answer = poll_fn(|context| {
            for member in members.iter_mut() {
                if let Some(waiter) = &mut member.waiter
                    && let Poll::Ready(answer) = Pin::new(waiter).poll(context)
                {
                    member.waiter = None;
                    return Poll::Ready(answer.unwrap_or(Err(Failure::ShuttingDown)));
                }
            }
            Poll::Pending
        });
        let deadline = self.first.arrived + self.first.terms.wait;
        let ready = tokio::select! {
            biased;
            answer = answer => match answer {
                Ok(_) | Err(Failure::Busy(_)) => None,
                Err(failure) => return Err(failure),
            },
            () = tokio::time::sleep_until(deadline.into()) => {
                self.failed_rounds = 0;
                None
            }
            turns = turns.wait_for(|turns| turns.count_ones() as usize >= needed) => {
                turns.ok().map(|turns| *turns)
            }
        };
        let is_open = |turns: u128, index: usize, member: &Member| {
            member.is_sure() || turns >> index & 1 == 1
        };
        Ok(ready.map_or(Vec::new(), |turns| {
            self.candidates(|index, it| is_open(turns, index, it))
        }))
    }

    fn awaited(&self) -> Vec<usize> {
        self.those(|member| !member.is_sure() && !member.is_hopeless())
    }

    fn enqueue(&mut self, index: usize) {
        let member = &mut self.members[index];
        if member.waiter.is_some() {
            return;
        }
        let (answer, answered) = oneshot::channel();
        member.waiter = Some(answered);
        let (node, clerk) = (&self.locks.node, self.locks.clerks.of(member.name()));
        clerk.do_send(Command::Acquire(Box::new(Unanswered {
            name: member.name().clone(),
            claim: member.claim.clone(),
            group: node.metrics.group_of(member.name().as_str()),
            arrived: self.first.arrived,
            answer,
            patience: Patience::Waiting,
            place: *member.place.borrow(),
            queued: Some(member.place.clone()),
            turn: Some(Turn {
                turns: self.turns.clone(),
                bit: 1 << index,
            }),
            staked: None,
        })));
    }

    /// Their clerks would otherwise put them back into their queues.
    pub(super) fn stop_waiting(&mut self) {
        for member in &mut self.members {
            if member.waiter.take().is_some() {
                let clerk = self.locks.clerks.of(member.name());
                clerk.do_send(Command::Forget(member.claim.request));
            }
        }
    }

    /// Leaves the queues, or keeps its places there. Returns what to tell the caller.
    pub(super) async fn give_up(&mut self) -> Result<Failure, Failure> {
        self.stop_waiting();
        let (mut busy, mut pause) = (SetBusy::default(), None);
        for member in &self.members {
            match (&member.seen, member.stance()) {
                (_, Some(Stance::Paused(left_ms))) => pause = pause.max(Some(left_ms)),
                (Seen::Stands(at), Some(stance)) if !stance.is_open() => {
                    let state = at.with(at.value.state.clone());
                    busy.locks.push((member.name().clone(), state));
                }
                _ => {}
            }
        }
        let is_poll = self.first.terms.keep_place.is_some() && self.has_hope();
        let mut queued = self.awaited();
        queued.retain(|&index| {
            let standing = self.members[index].standing();
            self.has_waited() || is_poll || standing.is_some_and(|standing| standing.rank.is_some())
        });
        let answers = self.step(&queued, &Step::EndWait).await?;
        for (&index, answer) in queued.iter().zip(answers) {
            if let Answer::Busy(state) = answer {
                busy.position = busy.position.max(state.position);
                self.members[index].finish();
            }
        }
        self.outcome = match busy.position {
            0 => Some(AcquireOutcome::Busy),
            // One poll of a wait that goes on.
            _ if self.keeps_place() => None,
            _ => Some(AcquireOutcome::Timeout),
        };
        Ok(match (busy.locks.is_empty(), pause) {
            (false, _) => Failure::SetBusy(Box::new(busy)),
            (true, Some(left_ms)) => Failure::Refused(Refusal::Paused(left_ms)),
            (true, None) => {
                StoreError::NotApplied("it is too slow to grant several locks at once".into())
                    .into()
            }
        })
    }
}
