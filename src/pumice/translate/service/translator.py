"""Translation as the driver uses it: from the cache if possible, else by workers.

What is slow to import is imported only after a miss.
"""

import threading
import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pumice.cache import Cache, cache_directory, digest
from pumice.errors import Error
from pumice.native import abi, processor
from pumice.translate import requests
from pumice.translate.cpu.analysis.speculation import Profile, revise
from pumice.translate.requests import Assumptions, Host, Layout, Source
from pumice.translate.service.keys import handler_key, unit_key

if TYPE_CHECKING:
    from pumice.translate.cpu.threaded import Handler
    from pumice.translate.service.workers import Workers


_T = TypeVar("_T")
_UNITS_AT_ONCE = 32
_WORTH_A_TRACE = 1 << 17  # workgroups, which take about as long as compiling one does
_TRACES_KEPT = 3  # that a variant starts with; it has room for as many new ones


class Threaded(NamedTuple):
    unit: bytes  # an `abi.UnitHeader` and what follows it
    handlers: tuple[int, ...]


class Translator:
    def __init__(self, processes: int, cpu: str, warn: Callable[[str], None]) -> None:
        self.translated = self.compiled = self.instructions = 0
        self.seconds = 0.0
        self._processes = processes
        self._cpu = cpu
        self._cache = Cache(cache_directory(), _own_source(), warn)
        self._lock = threading.Lock()
        self._workers: Workers | None = None
        # These two are by the digest of the code. A miss is known by its entry.
        self._misses: defaultdict[bytes, list[int]] = defaultdict(list)
        self._ahead: set[bytes] = set()

    def close(self) -> None:
        if self._workers:
            self._workers.close()

    def _pool(self) -> "Workers":
        from pumice.translate.service.workers import Workers

        with self._lock:
            # One more than is used at once for handlers, which must not wait for a compile.
            self._workers = self._workers or Workers(self._processes + 1)
            return self._workers

    @contextmanager
    def _timed(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.seconds += time.monotonic() - start

    def _cached(self, key: Any, make: Callable[[], _T]) -> _T:
        result: _T | None = self._cache.get(key)
        if result is None:
            self._cache.put(key, result := make())
        return result

    def expect_work(self) -> None:
        """If nothing has been built for this host, have LLVM load while the program starts."""
        if "host" not in vars(self) and self._cache.get(self._host_key) is None:
            self._pool().prepare()

    @cached_property
    def _host_key(self) -> tuple[Any, ...]:
        return "host", self._cpu, processor().get("model name"), processor().get("flags")

    @cached_property
    def host(self) -> Host:
        key = self._host_key
        return Host(*self._cached(key, lambda: self._pool().run("describe_host", self._cpu)))

    def threaded(self, source: Source, code_digest: bytes) -> Threaded:
        key = unit_key(source, code_digest)
        if (cached := self._cache.get(key)) is not None:
            return Threaded(*cached)
        self._misses[code_digest].append(source.entry)
        with self._timed():
            unit, handlers = self._encode(source)
            self._cache.put(key, threaded := Threaded(unit, tuple(handlers)))
        self.translated += 1
        self.instructions += abi.UnitHeader.from_buffer_copy(unit).op_count
        return threaded

    def misses(self, code_digest: bytes) -> int:
        """How many of its units were waited for, unless the rest have been taken up already."""
        return 0 if code_digest in self._ahead else len(self._misses[code_digest])

    def translate_ahead(self, sources: list[Source], code_digest: bytes) -> None:
        """Cache them in the background, with processor time that nothing else wants.

        A compiler lays out a template's instances in the order of their use, or in its reverse, so
        the neighbours of the units that were waited for come first."""
        self._ahead.add(code_digest)
        missed = sorted(self._misses[code_digest])
        sources = sorted(sources, key=lambda source: _distance(source.entry, missed))
        threading.Thread(target=self._fill, args=(sources, code_digest), daemon=True).start()

    def _fill(self, sources: list[Source], code_digest: bytes) -> None:
        workers, cache = self._pool(), self._cache.for_another_process()
        missing = (x for x in sources if self._cache.get(unit_key(x, code_digest)) is None)
        with suppress(Error):  # a launch of the kernel will meet it again
            while batch := list(islice(missing, _UNITS_AT_ONCE)):
                self.translated += len(batch)
                arguments = batch, code_digest, self.host, cache
                instructions = workers.run("cache_units", *arguments, gives_way=True)
                self.instructions += instructions

    def _encode(self, source: Source) -> tuple[bytes, dict[int, "Handler"]]:
        self._pool().prepare()
        from pumice.translate.cpu.threaded import encode

        return encode(source)

    def handlers(self, source: Source, keys: Iterable[int]) -> dict[int, bytes]:
        """The blobs of some of a source's handlers."""
        blobs = {key: self._cache.get(handler_key(key, self.host)) for key in keys}
        if missing := [key for key, blob in blobs.items() if blob is None]:
            with self._timed():
                handlers = self._encode(source)[1]
                blobs |= self._build({key: handlers[key] for key in missing})
        return blobs

    def _build(self, handlers: dict[int, "Handler"]) -> dict[int, bytes]:
        built = self._pool().map("build_handlers", [*handlers.values()], self._processes, self.host)
        blobs = dict(zip(handlers, built, strict=True))
        for key, blob in blobs.items():
            self._cache.put(handler_key(key, self.host), blob)
        return blobs

    def ptx(self, source: Source, code_digest: bytes, *details: bytes | int) -> bytes | str:
        """What `cuda.kernel.translate` gives."""
        key = "ptx", source._replace(code=code_digest), details
        ptx: bytes | str = self._cached(key, lambda: self._compile("write_ptx", source, *details))
        return ptx

    def _version_key(self, source: Source, layout: Layout) -> tuple[Any, ...]:
        return "version", source._replace(code=digest(source.code)), layout, self.host

    def latest_version(self, source: Source, layout: Layout) -> bytes:
        """What an earlier profile led to, with its latest workgroup traces; or nothing."""
        cached = self._cache.get(key := self._version_key(source, layout))
        return b"".join([cached[1], *self._latest_traces(key)]) if cached else b""

    def _latest_traces(self, version_key: tuple[Any, ...]) -> list[bytes]:
        return [*(self._cache.get(("traces", *version_key)) or ())]

    def warm(self, source: Source, layout: Layout) -> bool:
        """Count a step towards compiling, and say whether all runs have taken enough."""
        return self._is_due(self._version_key(source, layout), 1, abi.WARM_STEPS)

    def _is_due(self, key: tuple[Any, ...], more: int, enough: int) -> bool:
        """At `enough` and whenever that has doubled, since runs may end before a compile does."""
        earlier: int = self._cache.get(("count", *key)) or 0
        self._cache.put(("count", *key), earlier + more)
        return ((earlier + more) // enough).bit_length() > (earlier // enough).bit_length()

    def next_version(self, source: Source, layout: Layout, profile: Profile) -> bytes:
        """Nothing, if the profile has nothing new to teach."""
        key = self._version_key(source, layout)
        cached = self._cache.get(key)
        seen, divergent, failed, *rest = cached[0] if cached else Assumptions()
        old = Assumptions(frozenset(seen), frozenset(divergent), frozenset(failed), *rest)
        if (assumed := revise(old, profile)) == old:
            return cached[1] if cached and not any(profile.failures) else b""
        version: bytes = self._compile("compile_unit", source, layout, assumed, self.host)
        self._cache.put(key, (_plain(assumed), version))
        return version

    def version_with(self, source: Source, layout: Layout, assumed: Assumptions) -> bytes:
        key = *self._version_key(source, layout), _plain(assumed)
        arguments = source, layout, assumed, self.host
        return bytes(self._cached(key, lambda: self._compile("compile_unit", *arguments)))

    def trace(
        self, source: Source, layout: Layout, path: requests.Path, workgroups: int | None
    ) -> bytes:
        """Nothing, until all runs have counted enough workgroups on the path. None is enough."""
        cached = self._cache.get(version_key := self._version_key(source, layout))
        failed = Assumptions(*cached[0]).failed if cached else []
        key = "trace", *version_key, failed, digest(repr(path).encode())
        is_wanted = workgroups is None or self._cache.get(key) is not None
        if not (is_wanted or self._is_due(key, workgroups or 0, _WORTH_A_TRACE)):
            return b""
        arguments = source, layout, path, frozenset(failed), self.host
        trace: bytes = self._cached(key, lambda: self._compile("compile_workgroup", *arguments))
        if trace and trace not in (latest := self._latest_traces(version_key)):
            self._cache.put(("traces", *version_key), [trace, *latest][:_TRACES_KEPT])
        return trace

    def _compile(self, job: str, *arguments: object) -> Any:
        with self._timed():
            result = self._pool().run(job, *arguments)
        self.compiled += 1
        return result


def _distance(entry: int, ascending: list[int]) -> int:
    after = bisect(ascending, entry)
    return min(abs(entry - other) for other in ascending[max(0, after - 1) : after + 1])


def _own_source() -> Iterator[Path]:
    package = Path(__file__).parents[2]
    for part in ("isa", "semantics", "translate"):
        yield from sorted([*(package / part).rglob("*.py"), *(package / part).rglob("*.txt")])
    yield from (package / name for name in ("native/abi.py", "native/tallies.py", "binary/elf.py"))
    llvmlite = find_spec("llvmlite")  # importing it would load LLVM
    if llvmlite and llvmlite.origin:
        yield Path(llvmlite.origin).with_name("_version.py")


def _plain(assumed: Assumptions) -> tuple[Any, ...]:
    return tuple(sorted(each) if isinstance(each, frozenset) else each for each in assumed)
