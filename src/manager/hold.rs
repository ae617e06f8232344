//! The holder's end of a `hold` stream.

use std::time::{Duration, Instant};

use actix::{Message, Recipient};
use tokio::sync::watch;

use crate::{
    node::Timed,
    rules::{Cause, Holder, Name},
};

/// Timers fire late, and the holder must hear of a loss before its time is up.
const TIMER_SLACK: Duration = Duration::from_millis(10);

/// Each but `Renewed` is the stream's last.
#[derive(Clone, Debug)]
pub enum HoldEvent {
    Renewed(Box<Timed<Holder>>),
    Released,
    /// With the API's reason: `expired`, `broken`, `vanished` or `store_unavailable`.
    Lost(&'static str),
    /// The node is stopping.
    Detached,
}

impl From<Cause> for HoldEvent {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Released | Cause::Undone => Self::Released,
            Cause::Expired | Cause::Abandoned | Cause::NotRenewed => Self::Lost("expired"),
            Cause::Broken => Self::Lost("broken"),
            Cause::Vanished => Self::Lost("vanished"),
        }
    }
}

/// A stream has closed.
#[derive(Clone, Debug, Message)]
#[rtype(result = "()")]
pub struct Closed {
    pub name: Name,
    pub token: u64,
    /// False if the stream gave its lease up, because no renewal was confirmed in time.
    pub by_holder: bool,
}

/// While this exists, the node sends signs of life for the lease.
pub struct Hold {
    closed: Closed,
    clerk: Recipient<Closed>,
    /// Only the latest event matters, so a slow reader costs no memory.
    /// None while it rests.
    events: Option<watch::Receiver<HoldEvent>>,
    promised_until: Instant,
    is_final: bool,
}

impl Hold {
    pub(super) fn new(
        name: &Name,
        holder: &Timed<Holder>,
        clerk: Recipient<Closed>,
        events: watch::Receiver<HoldEvent>,
    ) -> Self {
        let mut hold = Self {
            closed: Closed {
                name: name.clone(),
                token: holder.value.row,
                by_holder: true,
            },
            clerk,
            events: Some(events),
            promised_until: holder.asked,
            is_final: false,
        };
        hold.confirm(holder);
        hold
    }

    /// The next event. Loss is told by this node's own clock, whatever the store or the actors do.
    pub async fn next(&mut self) -> HoldEvent {
        let slack = if self.is_final {
            Duration::ZERO
        } else {
            TIMER_SLACK
        };
        let deadline = self.promised_until - slack;
        let Some(events) = &mut self.events else {
            tokio::time::sleep_until(deadline.into()).await;
            return HoldEvent::Lost("expired");
        };
        let event = match tokio::time::timeout_at(deadline.into(), events.changed()).await {
            Ok(Ok(())) => events.borrow_and_update().clone(),
            Ok(Err(_)) => HoldEvent::Detached,
            Err(_) if self.is_final => HoldEvent::Lost("expired"),
            Err(_) => {
                self.closed.by_holder = false;
                HoldEvent::Lost("store_unavailable")
            }
        };
        if let HoldEvent::Renewed(holder) = &event {
            self.confirm(holder);
        }
        event
    }

    /// Stops the signs of life for good, if they do anything. It still tells when its time is up.
    pub fn rest(&mut self) {
        if !self.is_final {
            self.close();
        }
    }

    pub fn is_resting(&self) -> bool {
        self.events.is_none()
    }

    fn close(&mut self) {
        if self.events.take().is_some() {
            self.clerk.do_send(self.closed.clone());
        }
    }

    fn confirm(&mut self, holder: &Timed<Holder>) {
        let until = holder.asked + Duration::from_millis(holder.value.ttl_ms(holder.now));
        self.promised_until = self.promised_until.max(until);
        self.is_final = holder.value.is_final;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.close();
    }
}
