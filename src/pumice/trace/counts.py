"""What each kernel did, summed over its launches."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from pumice.binary.names import printable
from pumice.native.journal import INSTRUCTION_CLASSES
from pumice.translate.instrument import hooks

_CLASSES = [each.name.lower() for each in hooks.Counter][:INSTRUCTION_CLASSES]
_NAMES = {
    "loaded": "bytes_loaded",
    "stored": "bytes_stored",
    "lds_loaded": "lds_bytes_loaded",
    "lds_stored": "lds_bytes_stored",
}


def name_of(entry: dict[str, Any]) -> str:
    """The HSA runtime's own copy kernels have no names."""
    name: str = entry.get("kernel", "copy")
    return "copy" if entry.get("is_internal") and name.startswith("at ") else name


def counts_of(entry: dict[str, Any]) -> dict[str, int]:
    tally = dict(entry["tally"])
    classes = zip(_CLASSES, tally.pop("instructions"), strict=True)
    counts = {f"{name}_instructions": count for name, count in classes}
    return counts | {_NAMES.get(name, name): count for name, count in tally.items()}


class Totals:
    def __init__(self) -> None:
        self.kernels: dict[str, Counter[str]] = defaultdict(Counter)

    def count(self, entries: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """The entries, as they go by."""
        for entry in entries:
            if "kernel" in entry and not entry["is_internal"]:
                self.kernels[entry["kernel"]].update(counts_of(entry), launches=1)
            yield entry

    def tables(self) -> Iterator[str]:
        """The kernel with the most instructions comes first."""
        for name, counts in sorted(self.kernels.items(), key=lambda each: -_instructions(each[1])):
            rows = {"launches": counts["launches"], "waves": counts["waves"]}
            rows["instructions"] = _instructions(counts)
            rows |= {
                f"  {each.replace('_', ' ')}": counts[f"{each}_instructions"] for each in _CLASSES
            }
            rows |= {
                each.replace("_", " ").replace("lds", "LDS"): counts[each]
                for each in _NAMES.values()
            }
            texts = {label: f"{count:,}" for label, count in rows.items()}
            texts["lane occupancy"] = f"{counts['active_lanes'] / (counts['lanes'] or 1):.1%}"
            texts["LDS bank conflicts"] = f"{counts['bank_conflicts']:,}"
            width = max(map(len, texts.values()))
            yield "\n".join(
                [printable(name), *(f"  {a:<20}{b:>{width}}" for a, b in texts.items())]
            )


def _instructions(counts: Counter[str]) -> int:
    return sum(counts[f"{each}_instructions"] for each in _CLASSES)
