"""The few kinds of panel and variable that the dashboards use, as Grafana's JSON."""

from typing import Any

Json = dict[str, Any]
# An expression, and the legend of its series.
Query = tuple[str, str]

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
LEGEND = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}
STEPS = {"lineInterpolation": "stepAfter"}
BARS = {"drawStyle": "bars", "fillOpacity": 70, "lineWidth": 0}
POINTS = {"drawStyle": "points", "showPoints": "always", "pointSize": 6}
DASHED = {"lineStyle": {"fill": "dash", "dash": [8, 6]}}


def thresholds(base: str, *steps: tuple[float, str]) -> Json:
    """A colour, and those that take over from some values on."""
    rest = [{"color": color, "value": value} for value, color in steps]
    return {"mode": "absolute", "steps": [{"color": base, "value": None}, *rest]}


def override(name: str, custom: Json | None = None, **fields: Any) -> Json:
    """Settings for one series or column."""
    fields |= {f"custom.{key}": value for key, value in (custom or {}).items()}
    properties = [{"id": key, "value": value} for key, value in fields.items()]
    return {"matcher": {"id": "byName", "options": name}, "properties": properties}


def pen(name: str, color: str, custom: Json | None = None) -> Json:
    """One series in a fixed colour."""
    return override(name, custom, color={"mode": "fixed", "fixedColor": color})


def panel(kind: str, title: str, about: str, size: tuple[int, int], targets: list[Json]) -> Json:
    """What all panels have. `dashboard` places them."""
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": SOURCE,
        "gridPos": {"w": size[0], "h": size[1]},
        "targets": [{"refId": chr(ord("A") + at), **one} for at, one in enumerate(targets)],
    }


def row(title: str) -> Json:
    """A heading across the page."""
    size = {"w": 24, "h": 1}
    return {"type": "row", "title": title, "gridPos": size, "collapsed": False, "panels": []}


def chart(
    title: str,
    about: str,
    width: int,
    unit: str,
    *queries: Query,
    custom: Json | None = None,
    pens: list[Json] | None = None,
    **defaults: Any,
) -> Json:
    """Series over time. Unless it has a `max`, its axis starts at zero."""
    targets = [{"expr": expr, "legendFormat": legend} for expr, legend in queries]
    style = {"showPoints": "never", **(custom or {})}
    least = {} if "max" in defaults or "scaleDistribution" in style else {"min": 0}
    fields = {"unit": unit, **least, **defaults, "custom": style}
    return panel("timeseries", title, about, (width, 8), targets) | {
        "fieldConfig": {"defaults": fields, "overrides": pens or []},
        "options": {"legend": LEGEND, "tooltip": {"mode": "multi", "sort": "desc"}},
    }


def limit_chart(title: str, about: str, width: int, unit: str, query: Query) -> Json:
    """Shares of a limit, with a line at 1."""
    line = {"thresholdsStyle": {"mode": "dashed"}, "axisSoftMax": 1.1}
    steps = thresholds("transparent", (1, "red"))
    return chart(title, about, width, unit, query, custom=line, thresholds=steps)


def stat(title: str, about: str, unit: str, expr: str, colors: Json) -> Json:
    """One number, which is never green for want of data."""
    fields = {"unit": unit, "thresholds": colors, "color": {"mode": "thresholds"}}
    return panel("stat", title, about, (6, 3), [{"expr": expr, "instant": True}]) | {
        "fieldConfig": {"defaults": fields | {"noValue": "Unknown"}, "overrides": []},
        "options": {"graphMode": "none", "reduceOptions": {"calcs": ["last"]}},
    }


def heatmap(title: str, expr: str) -> Json:
    """A histogram over time."""
    target = {"expr": expr, "legendFormat": "{{le}}", "format": "heatmap"}
    about = "How many observations fell in each bucket."
    color = {"mode": "scheme", "scheme": "Blues", "fill": "blue", "exponent": 0.5, "steps": 64}
    return panel("heatmap", title, about, (12, 8), [target]) | {
        "maxDataPoints": 72,
        "fieldConfig": {"defaults": {}, "overrides": []},
        "options": {
            "calculate": False,
            "cellGap": 1,
            "yAxis": {"unit": "s"},
            "filterValues": {"le": 1e-9},
            "color": color | {"reverse": False},
        },
    }


def column(title: str, expr: str, unit: str, colors: Json | None = None, **more: Any) -> Json:
    """A figure in each row of a table."""
    more |= {"decimals": 1} if unit == "percentunit" else {}
    more |= {"thresholds": colors} if colors else {}
    custom = {"cellOptions": {"type": "color-text"}} if colors else None
    return {"title": title, "expr": expr, "override": override(title, custom, unit=unit, **more)}


def table(
    title: str,
    about: str,
    size: tuple[int, int],
    labels: dict[str, str],
    columns: list[Json],
    *overrides: Json,
    sort: str,
) -> Json:
    """A row for each set of `labels`. A column without a title only makes rows."""
    targets = [{"expr": one["expr"], "instant": True, "format": "table"} for one in columns]
    shown = [one for one in columns if one["title"]]
    names = labels | {f"Value #{chr(ord('A') + at)}": one["title"] for at, one in enumerate(shown)}
    organize = {
        "excludeByName": {"Time": True, "Value": True},
        "indexByName": {name: at for at, name in enumerate(names)},
        "renameByName": names,
    }
    return panel("table", title, about, size, targets) | {
        "fieldConfig": {
            "defaults": {"noValue": "-", "custom": {"minWidth": 90}},
            "overrides": [*(one["override"] for one in shown), *overrides],
        },
        "options": {"cellHeight": "sm", "sortBy": [{"displayName": sort, "desc": False}]},
        "transformations": [
            {"id": "merge", "options": {}},
            {"id": "organize", "options": organize},
        ],
    }


def variable(name: str, series: str, label: str = "", many: bool = False) -> Json:
    """A choice among the values of a label, or of several of them."""
    query = f"label_values({series}, {label or name})"
    one = {"type": "query", "name": name, "label": name.title(), "datasource": SOURCE}
    current = {"text": "All", "value": "$__all"}
    several = {"multi": True, "includeAll": True, "allValue": ".+", "current": current}
    return one | {"query": query, "refresh": 2, "sort": 1} | (several if many else {})


def choice(name: str, options: str, text: str, value: str) -> Json:
    """A choice among fixed values."""
    current = {"text": text, "value": value}
    named = {"type": "custom", "name": name, "label": name.title()}
    return named | {"query": options, "current": current}


def annotation(name: str, color: str, step: str, expr: str, **formats: str) -> Json:
    """Marks across all charts."""
    mark = {"name": name, "datasource": SOURCE, "enable": True, "iconColor": color}
    return mark | {"step": step, "expr": expr, **formats}


def dashboard(
    uid: str,
    title: str,
    about: str,
    since: str,
    variables: list[Json],
    annotations: list[Json],
    panels: list[Json],
) -> Json:
    """Lays the panels out from left to right."""
    x = y = bottom = 0
    for number, one in enumerate(panels):
        size = one["gridPos"]
        if x + size["w"] > 24:
            x, y = 0, bottom
        one |= {"id": number + 1, "gridPos": size | {"x": x, "y": y}}
        x, bottom = x + size["w"], max(bottom, y + size["h"])
    source = {"type": "datasource", "name": "datasource", "label": "Data source"}
    flags = {"asDropdown": False, "includeVars": False, "keepTime": True, "targetBlank": False}
    link = {"type": "dashboards", "title": "infercanary", "tags": ["infercanary"], "tooltip": ""}
    return {
        "uid": f"infercanary-{uid}",
        "title": f"infercanary: {title}",
        "description": about,
        "tags": ["infercanary"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": f"now-{since}", "to": "now"},
        "links": [link | flags | {"icon": "dashboard"}],
        "templating": {"list": [source | {"query": "prometheus"}, *variables]},
        "annotations": {"list": annotations},
        "panels": panels,
    }
