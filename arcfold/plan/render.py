"""A plan as text, and as a page with a chart."""

from collections.abc import Iterator
from html import escape

import yaml

from arcfold.plan.result import Option, Plan
from arcfold.plan.search import days_of
from arcfold.report.words import columns, counted, plain

_COLOURS = {"fixed": "#0072b2", "activity": "#d55e00", "schedule": "#009e73"}
_WIDTH, _HEIGHT, _LEFT, _TOP = 640, 320, 60, 40
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
svg { width: 100%; max-width: 46rem; font-size: 12px } text { fill: currentColor }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; display: block; overflow-x: auto }
th, td { padding: .2rem .7rem; text-align: right; border-bottom: 1px solid #8884 }
:is(th, td):nth-child(2) { text-align: left } pre { background: #8882; padding: 1rem; overflow-x: auto }
"""


def as_text(plan: Plan) -> str:
    blocks = [map(plain, _heading(plan)), columns(_rows(plan)), map(plain, _verdict(plan))]
    if plan.is_recommended:
        blocks.append(["For the scale set's chart values:", "", _values(plan)])
    return "\n\n".join(filter(None, ("\n".join(lines) for lines in blocks)))


def as_html(plan: Plan) -> str:
    header, *rows = _rows(plan)
    table = ["".join(f"<th>{escape(cell)}</th>" for cell in header)]
    table += ["".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows]
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><title>arcfold plan</title>',
            f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
            "<h1>Waits against idle time</h1>",
            *(f"<p>{escape(plain(line))}</p>" for line in (*_heading(plan), *_verdict(plan))),
            *_chart(plan),
            f"<table><tr>{'</tr><tr>'.join(table)}</tr></table>",
            f"<h2>Chart values</h2><pre>{escape(_values(plan))}</pre>" * plan.is_recommended,
            "</html>\n",
        ]
    )


def _heading(plan: Plan) -> Iterator[str]:
    jobs = plan.workload.jobs
    yield (
        f"{counted(len(jobs), 'job')} on {counted(days_of(jobs), 'day')}, "
        f"with runners that take {plan.start_s:.0f} s to start."
    )
    if left_out := plan.workload.left_out_words():
        yield f"Left out: {left_out}."


def _verdict(plan: Plan) -> Iterator[str]:
    if plan.is_recommended:
        yield f"Recommended (*): {plan.chosen.policy}."
        fixed = plan.best_fixed
        if fixed and fixed.figures.idle_minutes > plan.chosen.figures.idle_minutes:
            saved = 1 - plan.chosen.figures.idle_minutes / fixed.figures.idle_minutes
            yield f"It has {saved:.0%} fewer idle minutes than the best fixed pool ({fixed.policy})."
    yield from plan.notes


def _values(plan: Plan) -> str:
    return yaml.safe_dump(plan.chosen.policy.values(), sort_keys=False, width=1000).strip()


def _rows(plan: Plan) -> list[list[str]]:
    rows = [["", "POLICY", "MEAN WAIT", "P50", "P95", "IDLE MINUTES", "PEAK PODS"]]
    rows[0] += ["HELD-OUT MEAN", "HELD-OUT P95"] if plan.judged else []
    for option in plan.options or [plan.chosen]:
        policy, figures, held_out = option
        mark = "*" if plan.is_recommended and option == plan.chosen else ""
        waits = [f"{each:.1f} s" for each in figures[:3]]
        rows.append([mark, str(policy), *waits, f"{figures.idle_minutes:,.0f}", f"{figures.peak_pods:,}"])
        if held_out:
            rows[-1] += [f"{held_out.mean_wait_s:.1f} s", f"{held_out.p95_wait_s:.1f} s"]
        elif plan.judged:
            rows[-1] += ["-", "-"]
    return rows


def _chart(plan: Plan) -> Iterator[str]:
    options = plan.options or (plan.chosen,)
    mean_s, p95_s = plan.target or (None, None)
    by_p95 = mean_s is None and p95_s is not None
    limit = p95_s if by_p95 else mean_s

    def point(option: Option) -> tuple[float, float]:
        figures = option.figures
        return figures.idle_minutes, figures.p95_wait_s if by_p95 else figures.mean_wait_s

    most_idle = _round_up(max(point(each)[0] for each in options))
    longest = _round_up(max(limit or 0, *(point(each)[1] for each in options)))

    def place(idle: float, wait: float) -> tuple[float, float]:
        return round(_LEFT + idle / most_idle * _WIDTH, 1), round(_TOP + (1 - wait / longest) * _HEIGHT, 1)

    right, bottom = place(most_idle, 0)
    yield f'<svg viewBox="0 0 {right + 30} {bottom + 50}" role="img" aria-label="The table, as a chart">'
    for step in range(5):
        x, y = place(most_idle * step / 4, longest * step / 4)
        yield f'<path d="M{_LEFT} {y}H{right}M{x} {_TOP}V{bottom}" stroke="#8884"/>'
        yield f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{longest * step / 4:,g} s</text>'
        yield f'<text x="{x}" y="{bottom + 20}" text-anchor="middle">{most_idle * step / 4:,.10g}</text>'
    yield f'<text x="0" y="20">{"p95" if by_p95 else "Mean"} wait</text>'
    yield f'<text x="{right}" y="{bottom + 42}" text-anchor="end">Idle runner-minutes</text>'
    if limit is not None:
        y = place(0, limit)[1]
        yield f'<path d="M{_LEFT} {y}H{right}" stroke="currentColor" stroke-dasharray="5 4"/>'
        yield f'<text x="{_LEFT + 6}" y="{y - 6}">target</text>'
    for number, kind in enumerate(dict.fromkeys(each.policy.kind for each in options)):
        colour, of_kind = _COLOURS[kind], [each for each in options if each.policy.kind == kind]
        line = " ".join("{},{}".format(*place(*point(each))) for each in of_kind)
        yield f'<polyline points="{line}" fill="none" stroke="{colour}"/>'
        x = right - 270 + number * 95
        yield f'<circle cx="{x}" cy="16" r="4" fill="{colour}"/><text x="{x + 9}" y="20">{kind}</text>'
        for option in of_kind:
            x, y = place(*point(option))
            size = 'r="7" stroke="currentColor" stroke-width="2"' if option == plan.chosen else 'r="4"'
            title = f"<title>{escape(str(option.policy))}</title>"
            yield f'<circle cx="{x}" cy="{y}" {size} fill="{colour}">{title}</circle>'
    yield "</svg>"


def _round_up(value: float) -> float:
    """To a number whose quarters read well."""
    steps = (step * 10.0**power for power in range(14) for step in (1, 1.2, 1.6, 2, 4, 6, 8))
    return next((each for each in steps if each >= value), value)
