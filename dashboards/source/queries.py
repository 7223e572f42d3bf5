"""PromQL that several dashboards share."""

from grafana import Json, annotation


def series(name: str, *labels: str) -> str:
    """One of the exporter's series, with these matchers."""
    return f"infercanary_{name}{{{', '.join(labels)}}}"


def share(by: str, part: str, whole: str) -> str:
    """A quotient of sums, which is missing where there is nothing to share."""
    return f"sum by ({by}) ({part}) / (sum by ({by}) ({whole}) > 0)"


def each_run(expr: str, run: str) -> str:
    """A last-run gauge only in the steps in which a valid run has ended."""
    ended = series("last_run_end_timestamp_seconds", run)
    is_new = f"({ended} unless {ended} == {ended} offset $__interval)"
    is_valid = f"{series('last_run_valid', run)} == 1"
    return f"{expr} and on (target, pattern) {is_new} and on (target, pattern) {is_valid}"


def revisions(target: str) -> Json:
    """Marks where a target's revision has changed."""
    info = series("last_run_info", target, 'revision!=""')
    before, by = f"{info} offset $__interval", "group by (target, revision)"
    expr = f"{by} ({info}) unless {by} ({before}) and on (target) {before}"
    texts = {"titleFormat": "{{target}}", "textFormat": "Revision {{revision}}"}
    return annotation("Revision changes", "purple", "1m", expr, **texts)
