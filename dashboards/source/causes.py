"""Why is this target slow, or failing?"""

import grafana as g
from queries import each_run, revisions, series

TARGET = 'target="$target"'
RUN = f'{TARGET}, pattern=~"$pattern"'
CELL = f'{RUN}, shape=~"$shape"'
RUNNING = f"{series('pattern_running', RUN)} == 1"
IN_RUNS = "The server is read only during runs."
COLORS = {"ok": "green", "dropped": "yellow", "timeout": "orange", "error": "red"}
PENS = [g.pen(name, color) for name, color in (COLORS | {"held back": "blue"}).items()]


def rate(by: str, name: str, labels: str) -> str:
    return f"sum by ({by}) (rate({series(name, labels)}[$__rate_interval]))"


def of_runs(title: str, about: str, width: int, unit: str, figure: str) -> g.Json:
    """A figure of each run, as a point."""
    expr = f"max by (pattern) ({each_run(series(f'last_run_{figure}', RUN), RUN)})"
    return g.chart(title, about, width, unit, (expr, "{{pattern}}"), custom=g.POINTS)


def gpu(field: str, *labels: str, by: str = "gpu, uuid") -> str:
    """A reading of the target's GPUs. An exporter on their host fills the time between runs."""
    own, of_host = series(f"target_gpu_{field}", TARGET, *labels), series(f"gpu_{field}", *labels)
    is_its = f"last_over_time({series('target_gpu_up', TARGET)}[1h])"
    return f"max by ({by}) ({own} or {of_host} and on (uuid) {is_its})"


def requests() -> list[g.Json]:
    in_flight = f"sum by (pattern) ({series('in_flight', RUN)} and {RUNNING})"
    lag = f"max by (pattern) ({series('last_run_send_lag_p99_seconds', RUN)})"
    return [
        g.chart(
            "Heartbeats",
            "What came of them. Shed ones met the canary's own burst, and are no incident.",
            12,
            "reqps",
            (f"{rate('result', 'heartbeats_total', TARGET)} > 0", "{{result}}"),
            custom=g.BARS | {"stacking": {"mode": "normal"}},
            pens=PENS,
        ),
        g.chart(
            "In flight, by the running pattern",
            "The canary's own requests.",
            12,
            "none",
            (in_flight, "{{pattern}}"),
            custom=g.BARS,
        ),
        g.chart(
            "Outcomes",
            "Held-back requests were never offered: the server was busy with its users.",
            8,
            "reqps",
            (rate("outcome", "requests_total", CELL), "{{outcome}}"),
            (rate("target", "held_back_requests_total", RUN), "held back"),
            pens=PENS,
        ),
        g.chart(
            "Errors",
            "Failed requests, by reason.",
            8,
            "reqps",
            (f"{rate('reason', 'errors_total', RUN)} > 0", "{{reason}}"),
            custom=g.BARS,
            noValue="No errors seen",
        ),
        g.chart(
            "The canary's own lag",
            "The p99 of how late each run's requests were sent. Past max_lag a run is invalid.",
            8,
            "s",
            (lag, "{{pattern}}"),
            custom=g.STEPS,
        ),
    ]


def server() -> list[g.Json]:
    preempted = "Requests that lost their KV blocks and were computed again."
    queued = "By the server's clock. If TTFT rose and this did not, see prefill and the network."
    return [
        g.chart(
            "Running and waiting",
            f"Of all clients. A queue beside a flat top is a sequence limit. {IN_RUNS}",
            6,
            "none",
            (f"sum({series('server_running', TARGET)})", "Running"),
            (f"sum({series('server_waiting', TARGET)})", "Waiting"),
            pens=[g.pen("Running", "blue"), g.pen("Waiting", "orange")],
        ),
        g.chart(
            "KV cache in use",
            f"Of the fullest replica. When it is full, requests wait or are preempted. {IN_RUNS}",
            6,
            "percentunit",
            (f"max({series('server_kv_usage_ratio', TARGET)})", "In use"),
            min=0,
            max=1,
        ),
        of_runs("Preemptions in each run", preempted, 6, "none", "preemptions"),
        of_runs("Mean queue time in each run", queued, 6, "s", "mean_queue_seconds"),
    ]


def gpus() -> list[g.Json]:
    reasons = 'reason=~".*thermal|hardware_slowdown|power_.*"'
    readings = [
        ("SM clock", "A fall under load is throttling.", "hertz", "sm_clock_hertz"),
        ("Temperature", "Of each GPU's core.", "celsius", "temperature_celsius"),
        ("Power", "Drawn by each GPU.", "watt", "power_watts"),
    ]
    alone, each = "Of each run that had the server to itself", "per million output tokens"
    priced = f"{alone}, in the currency of price_per_hour."
    return [
        g.chart(
            "Utilisation against occupancy",
            "Utilisation is the share of time in which any kernel ran, so one request can make it "
            "100%. Occupancy is how full the GPU was.",
            12,
            "percentunit",
            (gpu("utilization_ratio"), "GPU {{gpu}} utilisation"),
            (gpu("sm_occupancy_ratio"), "GPU {{gpu}} occupancy"),
            min=0,
            max=1,
        ),
        g.chart(
            "Throttled",
            "Why the clocks of any of its GPUs were lowered. A power cap is normal under load.",
            12,
            "bool_yes_no",
            (gpu("throttled", reasons, by="reason"), "{{reason}}"),
            custom=g.STEPS | {"fillOpacity": 30},
            min=0,
            max=1,
            decimals=0,
        ),
        *(
            g.chart(title, about, 8, unit, (gpu(field), "GPU {{gpu}}"))
            for title, about, unit, field in readings
        ),
        of_runs(f"Energy {each}", f"{alone}.", 12, "joule", "joules_per_million_tokens"),
        of_runs(f"Cost {each}", priced, 12, "none", "cost_per_million_tokens"),
    ]


def dashboard() -> g.Json:
    panels = [
        *requests(),
        g.row("Server"),
        *server(),
        g.row("GPUs, if the config names them"),
        *gpus(),
    ]
    variables = [
        g.variable("target", "infercanary_target_info"),
        g.variable("pattern", series("pattern_running", TARGET), many=True),
        g.variable("shape", series("requests_total", RUN), many=True),
    ]
    grey, running = "rgba(128, 128, 128, 0.4)", f"max by (pattern) ({RUNNING})"
    marks = [
        revisions(TARGET),
        g.annotation("Running pattern", grey, "15s", running, titleFormat="{{pattern}}"),
    ]
    about = "Why is this target slow, or failing?"
    return g.dashboard("causes", "GPU and causes", about, "1h", variables, marks, panels)
