//! Real exporters through the steps that a StatefulSet takes when its replica count changes.

use std::{collections::BTreeMap, net::TcpListener};

use crate::support::{
    process::{Process, free_address, wait_for, wait_until},
    programs::{Desk, EXPORTER, Exporter, listening, pattern, simulator},
};

const TARGETS: usize = 12;

struct Fleet {
    config: String,
    /// The first replica's port. The others follow, and differ only in the last digit.
    port: u16,
    replicas: BTreeMap<u16, Exporter>,
}

impl Fleet {
    /// Stops the replica of this index, if there is one, and starts its successor.
    async fn replace(&mut self, index: u16, count: u16) {
        self.replicas.remove(&index);
        let flags = format!(
            "--config.file=c.yaml --web.listen-address=127.0.0.1:{tens}{index} \
             --shard={index}/{count} --shard.peers=http://127.0.0.1:{tens}{{index}}",
            tens = self.port / 10
        );
        let desk = Desk::new(&self.config);
        let mut process = Process::start(&mut desk.command(EXPORTER, &flags));
        self.replicas.insert(index, Exporter { address: listening(&mut process).await, process, desk });
    }

    /// Waits until so many replicas are held up, and the others drive all that they have. Gives their targets.
    async fn settle(&self, waiting: usize) -> Vec<String> {
        wait_until("the fleet has settled", async || {
            let (mut driven, mut held_up) = (Vec::new(), 0);
            for replica in self.replicas.values() {
                let name = |line: &String| {
                    line.split("target=\"").nth(1).unwrap().split('"').next().unwrap().to_string()
                };
                let asked: Vec<_> =
                    lines(replica, &["infercanary_target_up"]).await.iter().map(name).collect();
                held_up +=
                    usize::from(asked.is_empty() && replica.process.log().contains("waiting until replica"));
                if !asked.is_empty() && asked.len() < lines(replica, &["on_demand=\"false\""]).await.len() {
                    return Err("a replica is starting".into());
                }
                driven.push(asked);
            }
            let idle = driven.iter().filter(|targets| targets.is_empty()).count();
            let mut driven = driven.concat();
            driven.sort();
            assert!(driven.windows(2).all(|pair| pair[0] != pair[1]), "driven twice: {driven:?}");
            (held_up == waiting && idle == waiting).then_some(driven).ok_or(format!("{idle} are idle"))
        })
        .await
    }
}

#[tokio::test]
async fn no_target_is_driven_twice_while_the_count_rises_and_falls() {
    let server = simulator("sim-seed: 1");
    let url = server.url();
    let targets: String = (0..TARGETS).map(|n| format!("{{name: t{n}, url: '{url}'}}, ")).collect();
    let config = format!(
        "targets: [{targets} {{name: preview, url: '{url}', dedicated: true, on_demand: true}}]\n{}",
        pattern(2, 1000, "")
    );
    // Below the ports that the system hands out, so that no other test takes one in between.
    let mut ports = std::iter::repeat_with(|| 20_000 + free_address().port() % 1000 * 10);
    let port = ports.find(|port| (0..4).all(|n| TcpListener::bind(("127.0.0.1", port + n)).is_ok())).unwrap();
    let mut fleet = Fleet { config, port, replicas: BTreeMap::new() };
    fleet.replace(0, 2).await;
    fleet.replace(1, 2).await;
    assert_eq!(fleet.settle(0).await.len(), TARGETS);

    // The new pod comes first, and then the old ones are replaced from the last.
    fleet.replace(2, 3).await;
    assert_eq!(fleet.settle(1).await.len(), TARGETS);
    fleet.replace(1, 3).await;
    fleet.settle(1).await;
    fleet.replace(0, 3).await;
    assert_eq!(fleet.settle(0).await.len(), TARGETS);
    for (index, replica) in &fleet.replicas {
        assert_eq!(lines(replica, &["target_info", "preview"]).await.len(), usize::from(*index == 0));
    }

    // A pod that gets the lower count out of turn waits for the surplus one to go.
    fleet.replace(1, 2).await;
    fleet.settle(1).await;
    fleet.replicas.remove(&2);
    fleet.replace(0, 2).await;
    assert_eq!(fleet.settle(0).await.len(), TARGETS);
}

#[tokio::test]
async fn a_replica_whose_certificate_is_not_trusted_has_not_stopped() {
    let (server, desk) = (simulator(""), Desk::new(""));
    desk.make_certificates();
    desk.write("web.yaml", "tls_server_config: {cert_file: server.pem, key_file: server.key}");
    let flags = "--gpu-only --shard=1/2 --web.config.file=web.yaml --web.listen-address=127.0.0.1:0";
    let mut surplus = Process::start(&mut desk.command(EXPORTER, flags));
    // Its index, 1, completes the address.
    let peers = format!("--shard.peers=https://127.0.0.{{index}}:{}", listening(&mut surplus).await.port());
    let desk = Desk::new(&format!("targets: [{{name: t, url: '{}'}}]\n{}", server.url(), pattern(1, 10, "")));
    let first = Exporter::start_with(desk, |command| command.args(["--config.file=c.yaml", &peers])).await;
    wait_for("it says why it waits", || first.process.log().contains("does not say its shard")).await;
    assert_eq!(server.stats().prompt_tokens, 0);
    drop(surplus);
    first.runs(1).await;
}

/// The lines of the exporter's metrics page that hold all of `parts`.
async fn lines(exporter: &Exporter, parts: &[&str]) -> Vec<String> {
    let wanted = |line: &&str| !line.starts_with('#') && parts.iter().all(|part| line.contains(part));
    exporter.get("/metrics").await.lines().filter(wanted).map(String::from).collect()
}
