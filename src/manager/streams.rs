//! The `hold` streams that are open at this node.

use std::{collections::BTreeMap, sync::Arc};

use actix::Recipient;
use tokio::sync::watch;

use super::{
    hold::{Closed, Hold, HoldEvent},
    usage::SharedUsage,
};
use crate::{
    ledger::Touched,
    map::Map,
    node::{Node, Timed, now},
    rules::{Cause, Holder, Lock, Millis, Name},
    watchdog::{Duty, Order, Orders, next_sign_of_life},
};

/// The streams of one lease.
struct Attached {
    events: watch::Sender<HoldEvent>,
    open: usize,
    /// The end that they were last told, if no sign of life could move it.
    final_end: Option<Millis>,
}

pub struct Streams {
    node: Arc<Node>,
    usage: SharedUsage,
    clerk: Recipient<Closed>,
    /// By name, and the number of the lease's row.
    locks: Map<Name, BTreeMap<u64, Attached>>,
}

impl Streams {
    pub fn new(node: Arc<Node>, usage: SharedUsage, clerk: Recipient<Closed>) -> Self {
        Self {
            node,
            usage,
            clerk,
            locks: Map::default(),
        }
    }

    pub fn has(&self, name: &Name) -> bool {
        self.locks.contains_key(name)
    }

    pub fn attach(&mut self, name: &Name, holder: &Timed<Holder>, orders: &mut Orders) -> Hold {
        let token = holder.value.row;
        let leases = self.locks.entry(name.clone()).or_default();
        let attached = leases.entry(token).or_insert_with(|| Attached {
            // A new subscriber skips the channel's present value, so this one is never sent.
            events: watch::Sender::new(HoldEvent::Detached),
            open: 0,
            final_end: final_end(&holder.value),
        });
        attached.open += 1;
        self.usage.lock().streams += 1;
        let hold = Hold::new(
            name,
            holder,
            self.clerk.clone(),
            attached.events.subscribe(),
        );
        if self.node.is_stopping() {
            self.close(name, token, HoldEvent::Detached, orders);
        } else {
            let due = next_sign_of_life(holder, self.node.settings.watchdog_timeout, now());
            orders.give(Duty::stream(name, token), Order::Watch { due, plan: None });
        }
        hold
    }

    pub fn closed(&mut self, closed: &Closed, orders: &mut Orders) {
        let Closed { name, token, .. } = closed;
        let Some(attached) = self.get(name, *token) else {
            return;
        };
        attached.open -= 1;
        let is_last = attached.open == 0;
        self.usage.lock().streams -= 1;
        if is_last {
            self.close(name, *token, HoldEvent::Detached, orders);
            if closed.by_holder {
                orders.give(Duty::stream(name, *token), Order::Detach);
            }
        }
    }

    pub fn renewed(&mut self, name: &Name, holder: Timed<Holder>) {
        if let Some(attached) = self.get(name, holder.value.row) {
            attached.final_end = final_end(&holder.value);
            attached
                .events
                .send_replace(HoldEvent::Renewed(Box::new(holder)));
        }
    }

    pub fn ended(&mut self, name: &Name, token: u64, cause: Cause, orders: &mut Orders) {
        self.close(name, token, cause.into(), orders);
    }

    /// Has a watchdog look at once at each lease that is gone, or not as its streams were told.
    pub fn compare(&self, name: &Name, lock: &Lock, touched: &Touched, orders: &mut Orders) {
        let Some(leases) = self.locks.get(name) else {
            return;
        };
        let compare = |(&token, attached): (&u64, &Attached)| {
            let end = lock.lease(token).map(|lease| final_end(&lease.holder(0)));
            if end != Some(attached.final_end) {
                check(name, token, orders);
            }
        };
        match touched {
            Touched::All => leases.iter().for_each(compare),
            Touched::Tokens(tokens) => {
                let touched = tokens
                    .iter()
                    .filter_map(|token| leases.get_key_value(token));
                touched.for_each(compare);
            }
        }
    }

    pub fn check_all(&self, orders: &mut Orders) {
        self.all()
            .into_iter()
            .for_each(|(name, token)| check(&name, token, orders));
    }

    /// Ends all streams, but not their leases. Returns those.
    pub fn detach_all(&mut self, orders: &mut Orders) -> Vec<(Name, u64)> {
        let all = self.all();
        for (name, token) in &all {
            self.close(name, *token, HoldEvent::Detached, orders);
        }
        all
    }

    fn all(&self) -> Vec<(Name, u64)> {
        let locks = self.locks.iter();
        let all =
            locks.flat_map(|(name, leases)| leases.keys().map(|&token| (name.clone(), token)));
        all.collect()
    }

    fn get(&mut self, name: &Name, token: u64) -> Option<&mut Attached> {
        self.locks.get_mut(name)?.get_mut(&token)
    }

    fn close(&mut self, name: &Name, token: u64, last: HoldEvent, orders: &mut Orders) {
        if let Some(leases) = self.locks.get_mut(name)
            && let Some(attached) = leases.remove(&token)
        {
            if leases.is_empty() {
                self.locks.remove(name);
            }
            self.usage.lock().streams -= attached.open;
            attached.events.send_replace(last);
            orders.give(Duty::stream(name, token), Order::Unwatch);
        }
    }
}

fn final_end(holder: &Holder) -> Option<Millis> {
    holder.is_final.then_some(holder.expires_at)
}

fn check(name: &Name, token: u64, orders: &mut Orders) {
    let (due, plan) = (now(), None);
    orders.give(Duty::stream(name, token), Order::Watch { due, plan });
}
