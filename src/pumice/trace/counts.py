"""What each kernel did, summed over its launches."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from pumice.binary.names import printable
from pumice.driver.journal import Entry, SpanEntry
from pumice.native.journal import INSTRUCTION_CLASSES
from pumice.translate.instrument import hooks

_CLASSES = [each.name.lower() for each in hooks.Counter][:INSTRUCTION_CLASSES]
_BYTES = ("bytes_loaded", "bytes_stored", "lds_bytes_loaded", "lds_bytes_stored")


def name_of(span: SpanEntry) -> str:
    """The HSA runtime's own copy kernels have no names."""
    is_nameless = span.is_internal and span.kernel.startswith("at ")
    return "copy" if is_nameless or not span.kernel else span.kernel


def counts_of(span: SpanEntry) -> dict[str, int]:
    counts = dict(vars(span.counts))
    classes = zip(_CLASSES, counts.pop("instructions"), strict=True)
    return {f"{name}_instructions": count for name, count in classes} | counts


class Totals:
    def __init__(self) -> None:
        self.kernels: dict[str, Counter[str]] = defaultdict(Counter)

    def count(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """The entries, as they go by."""
        for entry in entries:
            if isinstance(entry, SpanEntry) and not entry.is_internal:
                self.kernels[entry.kernel].update(counts_of(entry), launches=1)
            yield entry

    def tables(self) -> Iterator[str]:
        """The kernel with the most instructions comes first."""
        for name, counts in sorted(self.kernels.items(), key=lambda each: -_instructions(each[1])):
            rows = {"launches": counts["launches"], "waves": counts["waves"]}
            rows["instructions"] = _instructions(counts)
            for each in _CLASSES:
                rows[f"  {each.replace('_', ' ')}"] = counts[f"{each}_instructions"]
            rows |= {each.replace("_", " ").replace("lds", "LDS"): counts[each] for each in _BYTES}
            texts = {label: f"{count:,}" for label, count in rows.items()}
            texts["lane occupancy"] = f"{counts['active_lanes'] / (counts['lanes'] or 1):.1%}"
            texts["LDS bank conflicts"] = f"{counts['bank_conflicts']:,}"
            width = max(map(len, texts.values()))
            lines = (f"  {label:<20}{text:>{width}}" for label, text in texts.items())
            yield "\n".join([printable(name), *lines])


def _instructions(counts: Counter[str]) -> int:
    return sum(counts[f"{each}_instructions"] for each in _CLASSES)
