"""A profile as one HTML file, with no script and nothing to fetch."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby
from string import Template

from pumice import __version__
from pumice.binary.lines import Line
from pumice.binary.names import printable
from pumice.counting import advice
from pumice.counting.reports import columns_for, facts, short_name
from pumice.counting.results import CLASSES, Counts, Kernel, Profile
from pumice.counting.roofline import roofline

_CONTEXT, _OPEN_KERNELS = 3, 10  # lines round those that ran; kernels that start unfolded


def _text(text: str) -> str:
    return escape(printable(text.expandtabs(4)))


def _cells(texts: Iterable[str], tag: str = "td") -> str:
    return "".join(f"<{tag}>{text}</{tag}>" for text in texts)


def _bar(counts: Counts, whole: int) -> str:
    share = counts.cost / (whole or 1)
    classes = ", ".join(f"{counts[e]:,} {e.replace('_', ' ')}" for e in CLASSES if counts[e])
    return f'<td class="cost" style="--share: {share:.1%}" title="{classes}">{share:.0%}</td>'


def render(profile: Profile, title: str) -> bytes:
    numbered = list(enumerate(profile.kernels, 1))
    whole = sum(kernel.counts.cost for kernel in profile.kernels)
    page = Template(files(__package__).joinpath("page.html").read_text()).substitute(
        title=_text(title),
        version=__version__,
        overview="\n".join(_overview(number, kernel, whole) for number, kernel in numbered),
        rooflines="\n".join(_rooflines(numbered)),
        kernels="\n".join(part for each in numbered for part in _section(profile, *each)),
    )
    return page.encode()


def _overview(number: int, kernel: Kernel, whole: int) -> str:
    counts, occupancy = kernel.counts, kernel.occupancy
    name = f'<a href="#kernel-{number}"><b>{number}</b> {_text(short_name(kernel.name, 90))}</a>'
    cells = (
        f"{counts.instructions:,}",
        "" if counts.coalescing is None else f"{counts.coalescing:.0%}",
        f"{occupancy.waves}/{occupancy.most}" if occupancy else "",
    )
    return f'<tr><td class="name">{name}</td>{_bar(counts, whole)}{_cells(cells)}</tr>'


def _rooflines(numbered: Sequence[tuple[int, Kernel]]) -> Iterator[str]:
    def card(each: tuple[int, Kernel]) -> str:
        return f"{each[1].target.card} ({each[1].target.name})"

    for name, kernels in groupby(sorted(numbered, key=card), card):
        yield f"<figure>{roofline(list(kernels))}<figcaption>{name}</figcaption></figure>"


def _section(profile: Profile, number: int, kernel: Kernel) -> Iterator[str]:
    yield f'<details id="kernel-{number}"{" open" * (number <= _OPEN_KERNELS)}>'
    yield f'<summary title="{_text(kernel.name)}">'
    yield f"<h2><b>{number}</b> {_text(short_name(kernel.name))}</h2></summary>"
    yield f"<ul>{_cells(map(_text, facts(kernel)), 'li')}</ul>"
    texts = [*advice.for_kernel(kernel)]
    if not kernel.lines:
        texts += [*advice.for_line(kernel, kernel.counts), "Build it with -g to see its lines."]
    yield from (f'<p class="advice">{_text(each)}</p>' for each in texts)
    columns = columns_for([kernel.counts])
    yield '<div class="scroll"><table class="source">'
    for file in dict.fromkeys(line.file for line, _ in kernel.costliest()):
        heading = f'<th colspan="2" class="file">{_text(file)}</th>'
        yield f"<tr>{heading}{_cells(['cost', *columns], 'th')}</tr>"
        yield from _listing(profile, kernel, file)
    cells = _cells(show(kernel.counts) for show in columns.values())
    if not kernel.lines:
        yield f'<tr><th colspan="2"></th>{_cells(["cost", *columns], "th")}</tr>'
    yield f'<tr class="all"><td></td><td>all</td>{_bar(kernel.counts, kernel.counts.cost)}{cells}'
    yield "</tr></table></div></details>"


def _listing(profile: Profile, kernel: Kernel, file: str) -> Iterator[str]:
    columns, length = columns_for([kernel.counts]), len(profile.sources[file])
    ran = {line.number for line in kernel.lines if line.file == file}
    near = {each + step for each in ran for step in range(-_CONTEXT, _CONTEXT + 1)}
    last = max(ran)
    numbers = sorted(ran | {each for each in near if 0 < each <= min(last, length)})
    for number in numbers:
        line, kind = Line(file, number), "" if number in ran else "idle"
        kind += " gap" * (number != numbers[0] and number - 1 not in near)
        row = f'<tr class="{kind}"><td>{number}</td><td>{_text(profile.text_of(line))}</td>'
        if not (counts := kernel.lines.get(line)):
            if number == numbers[0] and not profile.text_of(line).strip():
                continue
            yield f'{row}<td colspan="{len(columns) + 1}"></td></tr>'
            continue
        cells = _cells(show(counts) for show in columns.values())
        yield f"{row}{_bar(counts, kernel.counts.cost)}{cells}</tr>"
        for text in advice.for_line(kernel, counts):
            note = f'<td colspan="{len(columns) + 2}"><p class="advice">{_text(text)}</p></td>'
            yield f'<tr class="note"><td></td>{note}</tr>'
