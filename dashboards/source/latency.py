"""One shape of one pattern on one target."""

import grafana as g
from queries import each_run, revisions, series, share

TARGET = 'target="$target"'
SHAPE = 'pattern="$pattern", shape="$shape"'
CELL = f"{TARGET}, {SHAPE}"
SERVED = 'served="true"'
PERCENTILE = "${percentile:text}"
TITLES = {"served_ttft": "Served TTFT", "served_e2e": "Served end-to-end", "tpot": "TPOT"}
# Each histogram's title, the matchers of its served requests, and what it measures.
HISTOGRAMS = {
    "ttft": ("Served TTFT", [SERVED], "From the intended send to the first output."),
    "e2e": ("Served end-to-end", [SERVED], "From the intended send to the last token."),
    "tpot": ("TPOT", [], "Time per output token after the first chunk, once per request."),
    "gap": ("Gap", [], "Each interval between token chunks."),
    "longest_gap": ("Longest gap", [], "Each request's worst interval between token chunks."),
}


def merged(metric: str, window: str, *labels: str) -> tuple[str, str]:
    """A histogram over a window: the native one, and the classic one for stores without it."""
    native, classic = (series(f"{metric}_seconds{end}", CELL, *labels) for end in ["", "_bucket"])
    return f"sum(increase({native}[{window}]))", f"sum by (le) (increase({classic}[{window}]))"


def quantile(at: str, metric: str, *labels: str) -> str:
    both = merged(metric, "$window", *labels)
    return " or ".join(f"histogram_quantile({at}, {histogram})" for histogram in both)


def runs(metric: str, about: str, sides: dict[str, str]) -> g.Json:
    """Each side's runs as points, within the spread of the first side's."""

    def gauge(target: str) -> str:
        labels = f'target="{target}", {SHAPE}, metric="{metric}", percentile="{PERCENTILE}"'
        return series("last_run_latency_seconds", labels)

    usual, top, bottom = gauge(next(iter(sides.values()))), "Run spread", "Run spread, bottom"
    queries = [
        (f"max(quantile_over_time(0.9, {usual}[6h]))", top),
        (f"min(quantile_over_time(0.1, {usual}[6h]))", bottom),
    ]
    hidden = {"legend": True, "tooltip": False, "viz": False}
    pens = [
        g.pen(top, "blue", {"lineWidth": 0, "fillOpacity": 20, "fillBelowTo": bottom}),
        g.pen(bottom, "blue", {"lineWidth": 0, "hideFrom": hidden}),
    ]
    for (name, target), color in zip(sides.items(), ["blue", "orange"], strict=False):
        run = f'target="{target}", pattern="$pattern"'
        queries.append((f"max({each_run(gauge(target), run)})", name))
        pens.append(g.pen(name, color, g.POINTS))
    return g.chart(f"{TITLES[metric]} {PERCENTILE}", about, 8, "s", *queries, pens=pens)


def offered(metric: str, title: str) -> g.Json:
    return g.chart(
        f"{title} {PERCENTILE}",
        "Offered counts unserved requests at the timeout, so there it is only a lower bound.",
        8,
        "s",
        (quantile("$percentile", metric, SERVED), "Served"),
        (quantile("$percentile", metric), "Offered"),
        custom={"scaleDistribution": {"type": "log", "log": 10}},
        pens=[g.pen("Served", "blue"), g.pen("Offered", "orange", g.DASHED)],
    )


def delivery() -> g.Json:
    served, every = (series("requests_total", CELL, *more) for more in [['outcome="ok"'], []])
    expr = share("target", f"increase({served}[$window])", f"increase({every}[$window])")
    about, axis = "Served over offered requests in the window.", {"axisSoftMin": 0.9}
    return g.chart("Delivery", about, 8, "percentunit", (expr, "Delivery"), custom=axis, max=1)


def tail(metric: str) -> g.Json:
    labels = CELL, f'metric="{metric}"'
    return g.chart(
        f"{TITLES[metric]} p95",
        "The median of the latest five runs, and the most that history explains under their load.",
        12,
        "s",
        (f"max({series('tail_seconds', *labels)})", "Tail"),
        (f"max({series('tail_limit_seconds', *labels)})", "Limit"),
        custom=g.STEPS,
        pens=[g.pen("Tail", "blue"), g.pen("Limit", "red", g.DASHED)],
    )


def distribution(metric: str) -> list[g.Json]:
    title, labels, about = HISTOGRAMS[metric]
    colors = {50: "blue", 95: "orange", 99: "red"}
    queries = [(quantile(f"0.{at}", metric, *labels), f"p{at}") for at in colors]
    pens = [g.pen(f"p{at}", color) for at, color in colors.items()]
    native, classic = merged(metric, "$__rate_interval", *labels)
    buckets = f"{native} or ({classic} unless on () {series(f'{metric}_seconds', CELL, *labels)})"
    return [
        g.chart(title, f"{about} Merged over the window.", 12, "s", *queries, pens=pens),
        g.heatmap(f"{title}: distribution", buckets),
    ]


def dashboard() -> g.Json:
    own = "A point is a valid run. The band holds the middle 80% of the six hours before."
    beside = "The target's runs against the baseline's. They compare only under the same workload."
    sides = {"Baseline": "$baseline", "Candidate": "$target"}
    panels = [
        g.row("Each run within its spread"),
        *(runs(metric, own, {"Run": "$target"}) for metric in TITLES),
        g.row("Served beside offered, merged over the window"),
        offered("ttft", "TTFT"),
        offered("e2e", "End-to-end"),
        delivery(),
        g.row("What the regression alert sees"),
        tail("served_ttft"),
        tail("served_e2e"),
        g.row("The five metrics"),
        *(panel for metric in HISTOGRAMS for panel in distribution(metric)),
        g.row("Beside a baseline"),
        *(runs(metric, beside, sides) for metric in TITLES),
    ]
    variables = [
        g.variable("target", "infercanary_target_info"),
        g.variable("pattern", series("pattern_running", TARGET)),
        g.variable("shape", series("requests_total", TARGET, 'pattern="$pattern"')),
        g.choice("percentile", "p50 : 0.5,p95 : 0.95,p99 : 0.99", "p95", "0.95"),
        g.choice("window", "15m,1h,6h,1d", "1h", "1h"),
        g.variable("baseline", series("target_info", 'target!="$target"'), "target"),
    ]
    about = "One shape of one pattern on one target."
    return g.dashboard("latency", "latency", about, "6h", variables, [revisions(TARGET)], panels)
