//! Where a part of a node runs.

use std::ffi::CStr;

use actix::{Arbiter, ArbiterHandle};

/// The default is the thread of whoever gives it work.
#[derive(Clone, Default)]
pub struct Thread(Option<ArbiterHandle>);

impl Thread {
    /// On Linux, `top -H` shows the name.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn named(name: &'static CStr) -> Self {
        let thread = Arbiter::new().handle();
        #[cfg(target_os = "linux")]
        thread.spawn_fn(move || _ = nix::sys::prctl::set_name(name));
        Self(Some(thread))
    }

    pub fn run(&self, work: impl FnOnce() + Send + 'static) {
        match &self.0 {
            Some(thread) => _ = thread.spawn_fn(work),
            None => work(),
        }
    }

    pub fn stop(&self) {
        self.0.iter().for_each(|thread| _ = thread.stop());
    }
}
