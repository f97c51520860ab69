"""The report as one HTML file, with no script and nothing to fetch."""

from html import escape
from importlib.resources import files
from string import Template

from pumice import __version__
from pumice.testing.results import Report, Result, Row, Status, printable


def render(report: Report, title: str) -> bytes:
    rows = report.rows()
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(_group(row), []).append(row)
    page = Template(files(__package__).joinpath("report.html").read_text()).substitute(
        title=_text(title),
        verdict="passed" if report.is_green else "failed",
        version=__version__,
        statuses="".join(f"<th>{status}</th>" for status in Status),
        totals="\n".join(_totals(report, target) for target in report.targets),
        warnings="".join(
            f'<p class="bad">None of the program\'s own kernels ran on {_text(target)}.</p>'
            for target in report.idle_targets
        ),
        groups="\n".join(_section(report, name, members) for name, members in groups.items()),
    )
    return page.encode()


def _text(text: str) -> str:
    return escape(printable(text))


def _group(row: Row) -> str:
    if row.differs:
        return "Different between targets"
    if row.is_bad:
        return "Went wrong"
    return "Passed" if Status.PASSED in row.statuses else "Skipped"


def _style(status: Status) -> str:
    return "bad" if status.is_bad else status


def _totals(report: Report, target: str) -> str:
    counts = report.counts(target)
    cells = "".join(
        f'<td class="{_style(status) if counts[status] else "none"}">{counts[status]:,}</td>'
        for status in Status
    )
    return f"<tr><th>{_text(target)}</th>{cells}<td>{report.dispatches[target]:,}</td></tr>"


def _section(report: Report, name: str, rows: list[Row]) -> str:
    # A browser lays out nothing that is closed, which keeps a huge suite's page quick.
    state = " open" if len(rows) <= 1000 else ""
    heads = "".join(f"<th>{_text(target)}</th>" for target in report.targets)
    body = "\n".join(_row(report, row) for row in rows)
    return (
        f"<details{state}><summary><h2>{name} ({len(rows):,})</h2></summary>"
        f'<table class="cases"><thead><tr><th>case</th>{heads}</tr></thead>\n'
        f"<tbody>{body}</tbody></table></details>"
    )


def _row(report: Report, row: Row) -> str:
    results = [row.results.get(target) for target in report.targets]
    details = "".join(_details(each) for each in results if each and (each.reason or each.output))
    name = _text(row.case.name)
    if details:
        name = f"<details><summary>{name}</summary>{details}</details>"
    return f"<tr><td>{name}</td>{''.join(map(_cell, results))}</tr>"


def _cell(result: Result | None) -> str:
    if not result:
        return '<td class="none">-</td>'
    return f'<td class="{_style(result.status)}" title="{result.seconds:g} s">{result.status}</td>'


def _details(result: Result) -> str:
    output = f"<pre>{_text(result.output)}</pre>" if result.output else ""
    return f"<p><b>{_text(result.target)}</b> {_text(result.reason or result.status)}</p>{output}"
