//! Who holds an on-demand target, and which rounds they have asked for.

use infercanary_model::lease::{LIFETIME, Lease, Progress};
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

#[derive(Clone)]
struct Held {
    lease: Lease,
    expires: Instant,
    progress: Progress,
}

/// Another gate holds the target.
pub(crate) struct Taken;

/// One target's lease, shared by the control endpoint and the worker.
#[derive(Default)]
pub(crate) struct LeaseSlot(watch::Sender<Option<Held>>);

impl LeaseSlot {
    /// Takes or renews the lease. A renewal can only change the seeds.
    pub(crate) fn claim(&self, lease: Lease, now: Instant) -> Result<Progress, Taken> {
        let mut result = Err(Taken);
        self.0.send_modify(|slot| {
            slot.take_if(|held| held.expires <= now && held.lease.holder != lease.holder);
            let held = slot.get_or_insert_with(|| Held {
                lease: lease.clone(),
                expires: now,
                progress: Progress::default(),
            });
            if held.lease.holder == lease.holder {
                (held.lease.seeds, held.expires) = (lease.seeds, now + LIFETIME);
                result = Ok(held.progress.clone());
            }
        });
        result
    }

    /// Says whether this holder had it.
    pub(crate) fn release(&self, holder: &str) -> bool {
        self.0.send_if_modified(|slot| slot.take_if(|held| held.lease.holder == holder).is_some())
    }

    pub(crate) async fn taken(&self) -> Lease {
        self.wait_for(|held| Some(held.lease.clone())).await
    }

    /// Waits until the lease asks for another round, and gives its seed.
    pub(crate) async fn next_seed(&self) -> u32 {
        self.wait_for(|held| held.lease.seeds.get(held.progress.rounds).copied()).await
    }

    async fn wait_for<T>(&self, find: impl Fn(&Held) -> Option<T>) -> T {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(found) = changes.borrow_and_update().as_ref().and_then(&find) {
                return found;
            }
            // The sender is `self`, so it cannot have gone.
            let _ = changes.changed().await;
        }
    }

    /// Waits until this holder has released the lease or let it lapse.
    pub(crate) async fn ended(&self, holder: &str) {
        let mut changes = self.0.subscribe();
        let expiry = |slot: &Option<Held>| {
            slot.as_ref().filter(|held| held.lease.holder == holder).map(|held| held.expires)
        };
        while let Some(expires) = { expiry(&changes.borrow_and_update()) } {
            if timeout_at(expires, changes.changed()).await.is_err() {
                self.release(holder);
            }
        }
    }

    pub(crate) fn report(&self, change: impl FnOnce(&mut Progress)) {
        self.0.send_modify(|slot| slot.as_mut().map_or((), |held| change(&mut held.progress)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_lease_excludes_others_until_it_lapses() {
        let lease = |holder: &str| Lease {
            holder: holder.into(),
            revision: "r".into(),
            pull_request: None,
            seeds: vec![4],
            calibration: None,
            did_not_start: false,
        };
        let (lease_slot, start) = (LeaseSlot::default(), Instant::now() - LIFETIME * 3);
        assert!(lease_slot.claim(lease("a"), start).is_ok());
        lease_slot.release("b");
        assert_eq!(lease_slot.next_seed().await, 4);
        assert!(lease_slot.claim(lease("a"), start + LIFETIME / 2).is_ok());
        assert!(lease_slot.claim(lease("b"), start + LIFETIME).is_err(), "it was renewed");
        assert!(lease_slot.claim(lease("b"), start + LIFETIME * 3 / 2).is_ok());
        lease_slot.ended("b").await;
        assert!(lease_slot.claim(lease("a"), start).is_ok(), "a lapse frees it");
    }
}
