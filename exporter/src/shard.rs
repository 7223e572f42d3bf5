//! Which replica of a fleet drives which target, and when it may begin.
//!
//! A larger count moves targets only to the added replicas. So a replica can share a target only with
//! an earlier one that does not count it yet, or with one past its own count that has yet to stop.
//! It waits until neither exists.

use std::{str::FromStr, time::Duration};

use infercanary_io::http;
use infercanary_model::config::{Address, Http, Target};
use sha2::{Digest, Sha256};
use smart_default::SmartDefault;
use tokio::{
    net::TcpStream,
    time::{sleep, timeout},
};

/// Where a replica tells its shard.
pub(crate) const PATH: &str = "/-/shard";
const MOST_REPLICAS: u32 = 256;
const POLL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);

/// One replica's place in a fleet, written `INDEX/COUNT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, SmartDefault)]
pub struct Shard {
    pub(crate) index: u32,
    #[default(1)]
    pub(crate) count: u32,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers =
            text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let shard = numbers.map(|(index, count)| Self { index, count });
        shard.filter(|shard| shard.index < shard.count && shard.count <= MOST_REPLICAS).ok_or_else(|| {
            format!(
                "give INDEX/COUNT such as 0/3, with the index below the count and at most {MOST_REPLICAS}"
            )
        })
    }
}

impl Shard {
    /// Whether this replica drives the target. The first has all on-demand ones, so leases need one address.
    pub(crate) fn owns(self, target: &Target) -> bool {
        // Replicas of different releases run side by side, so this must never change.
        let bid = |index: &u32| Sha256::digest(format!("{index}/{}", target.name)).to_vec();
        let owner = if target.on_demand { Some(0) } else { (0..self.count).max_by_key(bid) };
        owner == Some(self.index)
    }

    /// Whether a replica's answer, or its silence, rules out that it drives a target of ours.
    fn is_clear_of(self, peer: u32, theirs: Option<Self>) -> bool {
        if peer < self.index {
            theirs.is_some_and(|theirs| theirs.count > self.index)
        } else {
            theirs.is_none()
        }
    }

    /// Waits until no other replica can be driving a target of this one.
    pub(crate) async fn await_handover(self, peers: &Peers) {
        for peer in (0..self.index).chain([self.count]) {
            let mut said = None;
            loop {
                let cause = match peers.ask(peer).await {
                    Ok(theirs) if self.is_clear_of(peer, theirs) => break,
                    Ok(_) => String::new(),
                    Err(cause) => format!("; it is there, but does not say its shard: {cause}"),
                };
                if said.replace(cause.clone()).as_ref() != Some(&cause) {
                    tracing::info!("waiting until replica {peer} has left this replica's targets{cause}");
                }
                sleep(POLL).await;
            }
        }
    }
}

/// The URL of any replica, with `{index}` where its index goes.
#[derive(Clone, Debug)]
pub struct Peers(String);

impl FromStr for Peers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains("{index}") {
            return Err("it needs {index}, as in http://canary-{index}.canary:10076".into());
        }
        let peers = Self(text.into());
        peers.address(0).map(|_| peers)
    }
}

impl Peers {
    fn address(&self, index: u32) -> Result<Address, String> {
        self.0.replace("{index}", &index.to_string()).parse()
    }

    /// A replica's shard, or none if it has stopped. One that takes a connection has not, whatever else fails.
    async fn ask(&self, index: u32) -> Result<Option<Shard>, String> {
        let url = self.address(index)?.join(PATH);
        let transport = http::Transport::new(&Http::default(), &url).map_err(|error| error.to_string())?;
        // A proxy that cannot reach the replicas would make them all look stopped.
        let answer = async {
            let reply = transport.builder().no_proxy().build()?.get(url.clone()).timeout(TIMEOUT).send();
            http::body(reply.await?, 64).await
        };
        let port = url.port_or_known_default().unwrap_or_default();
        let connect =
            || timeout(TIMEOUT, TcpStream::connect(format!("{}:{port}", url.host_str().unwrap_or_default())));
        match answer.await {
            Ok(text) => Ok(text.trim().parse().ok()),
            Err(error) if matches!(connect().await, Ok(Ok(_))) => Err(http::describe(&error)),
            Err(_) => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn targets() -> Vec<Target> {
        (0..200).map(|n| Target::new(&format!("t{n}"), "http://127.0.0.1".parse().unwrap())).collect()
    }

    fn fleet(count: u32) -> impl Iterator<Item = Shard> {
        (0..count).map(move |index| Shard { index, count })
    }

    #[test]
    fn the_split_is_whole_even_and_fixed() {
        let targets = targets();
        assert!(targets.iter().all(|target| fleet(4).filter(|shard| shard.owns(target)).count() == 1));
        let sizes: Vec<_> =
            fleet(4).map(|shard| targets.iter().filter(|target| shard.owns(target)).count()).collect();
        assert_eq!(sizes, [53, 51, 49, 47]);
        assert!(
            targets.into_iter().all(|t| Shard { index: 0, count: 4 }.owns(&Target { on_demand: true, ..t }))
        );
    }

    #[test]
    fn replicas_that_count_each_other_share_no_target_whatever_their_counts() {
        let targets = targets();
        let owned = |shard: Shard| (shard, targets.iter().map(|target| shard.owns(target)).collect());
        let all: Vec<(_, Vec<_>)> = (1..=5).flat_map(fleet).map(owned).collect();
        for (early, of_early) in &all {
            for (late, of_late) in all.iter().filter(|(late, _)| late.index > early.index) {
                let share = of_early.iter().zip(of_late).any(|(one, other)| *one && *other);
                assert_eq!(late.is_clear_of(early.index, Some(*early)), !share, "{early:?} {late:?}");
            }
        }
    }

    #[test]
    fn bad_flags_are_refused() {
        assert!(["3/3", "0/0", "1", "-1/2", "0/257"].iter().all(|text| text.parse::<Shard>().is_err()));
        assert!("http://canary:10076".parse::<Peers>().is_err());
    }
}
