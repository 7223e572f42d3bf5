//! The binary while Prometheus is down, slow or rate-limiting. With a sound one, the candidate passes.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::{
    Router,
    extract::RawQuery,
    http::StatusCode,
    response::{IntoResponse, Response},
};

use crate::{
    prometheus_store::{read, store},
    support::{
        actions::{Job, Step, assert_backed_off, pull_request},
        gauges::{Gauges, file, recent},
        github::GitHub,
        process::free_address,
        prometheus::{Options, Prometheus},
        serve::{client, serve},
    },
};

#[derive(Clone, Copy)]
enum Outage {
    Unavailable,
    Silent,
    /// It asks for a pause of so many seconds.
    Limiting(&'static str),
}

impl Outage {
    async fn answer(self) -> Response {
        match self {
            Self::Unavailable => {
                (StatusCode::SERVICE_UNAVAILABLE, "\n::error::<b>@all ##[error]").into_response()
            }
            Self::Silent => std::future::pending().await,
            Self::Limiting(pause) => {
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", pause)]).into_response()
            }
        }
    }
}

/// A pull request that has passed once.
struct Passed {
    github: GitHub,
    job: Job,
    prometheus: String,
}

impl Passed {
    async fn new(prometheus: &Prometheus) -> Self {
        let github = GitHub::start().await;
        let job = Job::new(&github, &pull_request());
        job.write("main.jsonl", &file(&recent("main", "")));
        let passed = Self { github, job, prometheus: prometheus.url.clone() };
        assert_eq!(passed.gate(&prometheus.url, "").await.code, 0);
        passed
    }

    async fn gate(&self, url: &str, flags: &str) -> Step {
        let sides = "--baseline main.jsonl --candidate preview";
        self.job.infercanary(&format!("gate {sides} --prometheus {url} --github {flags}")).await
    }

    /// Runs the gate again, while the first `times` queries that hold `word` meet the outage. Gives their times too.
    async fn during(
        &self,
        outage: Outage,
        word: &'static str,
        times: usize,
        flags: &str,
    ) -> (Step, Vec<Instant>) {
        let tries = Arc::new(Mutex::new(Vec::new()));
        let (failed, upstream) = (tries.clone(), self.prometheus.clone());
        let proxy = async move |RawQuery(query): RawQuery| {
            let query = query.unwrap();
            if query.contains(word) && failed.lock().unwrap().len() < times {
                failed.lock().unwrap().push(Instant::now());
                return outage.answer().await;
            }
            let reply = client().get(format!("{upstream}/api/v1/query?{query}")).send().await.unwrap();
            reply.text().await.unwrap().into_response()
        };
        let url = format!("http://{}", serve(Router::new().fallback(proxy)).await);
        let step = self.gate(&url, flags).await;
        (step, tries.lock().unwrap().clone())
    }

    /// The earlier pass is gone, and the one comment says why.
    #[track_caller]
    fn assert_withdrawn(&self, step: &Step, said: &str) {
        assert!(step.code == 2 && step.outputs["verdict"] == "error" && step.log.contains(said), "{step:?}");
        step.assert_no_workflow_command();
        let forge = self.github.forge();
        assert_eq!((&*forge.statuses.last().unwrap().state, forge.comments.len()), ("error", 1));
        let comment = &forge.comments[0].body;
        assert!(comment.contains("**No verdict.**") && comment.contains(said), "{comment}");
        assert!(["Pass", "<b>", "@all"].iter().all(|text| !comment.contains(text)), "{comment}");
    }
}

#[tokio::test]
async fn a_prometheus_that_is_down_slow_or_limiting_is_given_up_on_and_passes_nothing() {
    let (gauges, runs) = (Gauges::start().await, recent("preview", ""));
    let prometheus = Prometheus::start(Options { targets: vec![gauges.address], ..Options::default() }).await;
    for (index, run) in runs.iter().enumerate() {
        gauges.show(std::slice::from_ref(run));
        read(&store(&prometheus.url, &[]), run, index + 1).await;
    }
    let lasting = async |outage, word, flags, said| {
        let passed = Passed::new(&prometheus).await;
        let (step, tries) = passed.during(outage, word, usize::MAX, flags).await;
        passed.assert_withdrawn(&step, said);
        tries
    };
    let refused = async {
        let passed = Passed::new(&prometheus).await;
        let step = passed.gate(&format!("http://{}", free_address()), "").await;
        passed.assert_withdrawn(&step, "after 4 tries");
    };
    let brief = async {
        let (step, tries) = Passed::new(&prometheus).await.during(Outage::Limiting("1"), "", 2, "").await;
        assert_eq!((step.code, tries.len()), (0, 2), "{step:?}");
    };
    let ((), (), down, midway, slow, limited, spent) = tokio::join!(
        refused,
        brief,
        lasting(Outage::Unavailable, "", "", "503"),
        // It lists the runs, and fails when each one's figures are asked for.
        lasting(Outage::Unavailable, "__name__", "--report-only", "503"),
        lasting(Outage::Silent, "", "--prometheus-timeout 1s", "no reply within 1s"),
        lasting(Outage::Limiting("1"), "", "", "429"),
        lasting(Outage::Limiting("3600"), "", "", "429"),
    );
    [&down, &slow, &limited].into_iter().for_each(|tries| assert_backed_off(tries));
    assert!((limited[1] - limited[0]).as_secs() >= 1, "it waits as long as it is asked to");
    assert_eq!(spent.len(), 1, "an hour is not waited for");
    assert!((4..=4 * runs.len()).contains(&midway.len()), "{}", midway.len());
}
