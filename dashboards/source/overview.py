"""Is any target bad right now?"""

import grafana as g
from queries import revisions, series, share

TARGET = 'target=~"$target"'
RUN = f'{TARGET}, pattern=~"$pattern"'
CELL = f'{RUN}, shape=~"$shape"'
BAD = g.thresholds("green", (1, "red"))
GOOD = g.thresholds("red", (0.95, "orange"), (0.99, "green"))

FIRING = 'ALERTS{alertname=~"Infercanary.*", alertstate="firing", %s}'
ALERTS = " or ".join(FIRING % target for target in [TARGET, 'target=""'])
TAIL = f"max by (target) (target:infercanary_tail_of_limit:ratio{{{TARGET}}})"
DELIVERY = f"max by (target) (target:infercanary_last_run_delivery:ratio{{{TARGET}}})"
HEARTBEATS = f"max by (target) (target:infercanary_heartbeats_served:ratio5m{{{TARGET}}})"
HITS = f"max by (target) (target:infercanary_last_run_later_turns_cached:ratio{{{TARGET}}})"


def link(title: str, *names: str) -> g.Json:
    """Makes a column lead to the latency dashboard."""
    url = "/d/infercanary-latency?${datasource:queryparam}&${__url_time_range}"
    url += "".join(f"&var-{it}=${{__data.fields.{it.title()}:percentencode}}" for it in names)
    return g.override(title, links=[{"title": "Latency", "url": url}])


def targets() -> g.Json:
    up = series("target_up", TARGET)
    idle = {"silent": "Left to sleep", "unleased": "Not leased", "over_budget": "Awaits budget"}
    states = [f"min by (target) ({up} == 0)"]
    names = {"0": {"text": "Down", "color": "red"}, "1": {"text": "Up", "color": "green"}}
    for code, (activity, text) in enumerate(idle.items(), 2):
        is_so = series("target_activity", TARGET, f'activity="{activity}"')
        states.append(f"max by (target) ({code} * ({is_so} == 1))")
        names[str(code)] = {"text": text, "color": "blue"}
    state = " or ".join([*states, f"min by (target) ({up})"])
    held, offered = (
        f"sum by (target) ({series(name, RUN)})"
        for name in ["last_run_held_back", "last_run_requests"]
    )
    ended = series("last_run_end_timestamp_seconds", RUN, 'pattern!="answers"')
    cold = series("last_cold_start_seconds", TARGET)
    mappings = [{"type": "value", "options": names}]
    columns = [
        g.column("State", state, "none", g.thresholds("text"), mappings=mappings),
        g.column("Heartbeats", HEARTBEATS, "percentunit", GOOD),
        g.column("Delivery", DELIVERY, "percentunit", GOOD),
        g.column("Tail, of limit", TAIL, "percentunit", BAD),
        g.column("Held back", f"{held} / ({held} + {offered})", "percentunit"),
        g.column("Since last run", f"time() - max by (target) ({ended})", "s"),
        g.column("Cold start", f"max by (target) ({cold})", "s"),
    ]
    about, labels = "Each target's latest heartbeats and round.", {"target": "Target"}
    return g.table(
        "Targets", about, (15, 7), labels, columns, link("Target", "target"), sort="State"
    )


def alerts() -> g.Json:
    rows = g.column("", f"group by (alertname, target, severity) ({ALERTS})", "none")
    labels = {"alertname": "Alert", "target": "Target", "severity": "Severity"}
    about, wide = "docs/alerts.md has a runbook for each.", g.override("Alert", {"width": 290})
    return g.table("Alerts", about, (9, 7), labels, [rows], wide, sort="Severity")


def matrix() -> g.Json:
    def last(name: str, metric: str, *labels: str) -> str:
        gauge = series(f"last_run_{name}", CELL, f'metric="{metric}"', *labels)
        valid = series("last_run_valid", RUN)
        return f"(max by (target, pattern, shape) ({gauge}) and on (target, pattern) {valid} == 1)"

    offered, served = last("observations", "e2e"), last("observations", "served_e2e")
    columns = [
        g.column("Offered", offered, "none"),
        g.column("Delivery", f"{served} / ({offered} > 0)", "percentunit", GOOD),
    ]
    for metric, percentiles in [("ttft", [50, 95, 99]), ("e2e", [50, 95, 99]), ("tpot", [50])]:
        for at in percentiles:
            latency = last("latency_seconds", metric, f'percentile="p{at}"')
            columns.append(g.column(f"{metric.upper()} p{at}", latency, "s"))
    about = (
        "The last valid run of each pattern. Unserved requests enter at the timeout. "
        "With under 100 requests, a p99 is the slowest one."
    )
    labels = {name: name.title() for name in ["target", "pattern", "shape"]}
    to_latency = link("Shape", *labels)
    return g.table("Pattern matrix", about, (24, 10), labels, columns, to_latency, sort="Target")


def error_budget() -> g.Json:
    by = "target, pattern, shape, objective"

    def requests(*labels: str) -> str:
        counter = ", ".join([CELL, *labels])
        return f"increase(objective:infercanary_objective_requests:total{{{counter}}}[$__range])"

    met = share(by, requests('met="true"'), requests())
    required = f"max by ({by}) ({series('objective_ratio', CELL)})"
    left = g.thresholds("red", (0, "orange"), (0.25, "green"))
    columns = [
        g.column("Met", met, "percentunit"),
        g.column("Required", required, "percentunit"),
        g.column("Budget left", f"1 - (1 - {met}) / (1 - {required})", "percentunit", left),
    ]
    about = "Over the dashboard's time range. It is empty unless the config has objectives."
    labels = {name: name.title() for name in by.split(", ")}
    wide = g.override("Objective", {"width": 230})
    return g.table("Error budget", about, (15, 8), labels, columns, wide, sort="Budget left")


def shares(title: str, about: str, expr: str, soft_min: float) -> g.Json:
    """A share of each target that should be near 1."""
    style = g.STEPS | {"axisSoftMin": soft_min}
    return g.chart(title, about, 8, "percentunit", (expr, "{{target}}"), custom=style, max=1)


def dashboard() -> g.Json:
    rules_are_loaded = "0 * count(target:infercanary_last_run_failed:count)"
    firing = f'count(({ALERTS}) unless ALERTS{{severity="info"}}) or {rules_are_loaded}'
    down = f"sum(1 - min by (target) ({series('target_up', TARGET)}))"
    sound = f"min by (target) ({series('answers_sound_ratio', TARGET)})"
    nats, limit = (series(f"answers_drift_{name}", TARGET) for name in ["nats", "limit_nats"])
    drift = f"max by (target) ({nats} / {limit})"
    burn = f"max by (target, objective) (objective:infercanary_objective_burn:ratio1h{{{CELL}}})"
    panels = [
        g.stat("Alerts firing", "Warnings and worse. It needs the rules.", "none", firing, BAD),
        g.stat("Targets down", "By their heartbeats or their last run.", "none", down, BAD),
        g.stat(
            "Lowest delivery",
            "Served over offered requests in the latest round of the worst target.",
            "percentunit",
            f"min({DELIVERY})",
            GOOD,
        ),
        g.stat(
            "Highest tail, of its limit",
            "Above 100%, the regression alert fires. Unknown for the first few hours.",
            "percentunit",
            f"max({TAIL})",
            BAD,
        ),
        targets(),
        alerts(),
        matrix(),
        shares("Heartbeats", "The share that was served in five minutes.", HEARTBEATS, 0.9),
        shares("Delivery", "Served over offered requests in the latest round.", DELIVERY, 0.9),
        g.limit_chart(
            "Tail, of its limit",
            "The recent p95 that is closest to its limit, which comes from runs under a like load.",
            8,
            "percentunit",
            (TAIL, "{{target}}"),
        ),
        shares("Sound answers", "The replies of the latest check that are not broken.", sound, 0.7),
        g.limit_chart(
            "Drift of answers, of its limit",
            "How far the latest answers are from those of the revision before.",
            8,
            "percentunit",
            (drift, "{{target}}"),
        ),
        shares(
            "Conversations: history from the cache",
            "A fall means that the prefix cache or sticky routing has stopped working. "
            "It needs a pattern with conversations, and replies that count cached tokens.",
            HITS,
            0,
        ),
        g.row("Objectives"),
        error_budget(),
        g.limit_chart(
            "Burn rate",
            "Misses in the last hour as a multiple of those allowed. Above 1, the budget runs out.",
            9,
            "suffix:\u00d7",
            (burn, "{{target}}: {{objective}}"),
        ),
    ]
    variables = [
        g.variable("target", "infercanary_target_info", many=True),
        g.variable("pattern", series("pattern_running", TARGET), many=True),
        g.variable("shape", series("requests_total", RUN), many=True),
    ]
    about = "Is any target bad right now?"
    return g.dashboard("overview", "overview", about, "6h", variables, [revisions(TARGET)], panels)
