"""Streams, which run work in order, and events, which mark places in them."""

from pumice.errors import Error
from pumice.runtime.api.context import Owner, Resource
from pumice.runtime.api.timeline import Timeline, Work
from pumice.runtime.hsa import packets
from pumice.runtime.hsa.signal import TICKS_PER_SECOND


class Stream(Resource):
    """A sequence of launches. Those on different streams may overlap. `Device.stream` makes one."""

    def __init__(self, owner: Owner, timeline: Timeline) -> None:
        super().__init__(owner)
        self._timeline = timeline

    def synchronize(self) -> None:
        """Wait for all that was launched so far, and raise if any of it failed."""
        self._context.check_open()
        self._timeline.wait()

    @property
    def done(self) -> bool:
        self._context.check_open()
        return self._timeline.has_done()

    def record(self) -> "Event":
        """An event that happens once all that was launched so far is done."""
        signal = self._context.check_open().signals.create(1, has_event=False)
        work = Work("an event", signal=signal)
        self._timeline.submit(work, lambda queue: packets.barrier())
        return Event(self, work)

    def wait(self, event: "Event") -> None:
        """Hold later launches back until `event` has happened. The host does not wait."""
        self._context.check_open()
        if not isinstance(event, Event) or not (signal := event._work.signal):
            raise Error(f"a stream waits for an Event, not for a {type(event).__name__}")
        work = Work("a wait", awaits=event._work)
        self._timeline.submit(work, lambda queue: packets.barrier(signal.address))


class Event:
    """A place in a stream. `Stream.record` makes one."""

    def __init__(self, stream: Stream, work: Work) -> None:
        self._stream = stream
        self._work = work

    def synchronize(self) -> None:
        self._stream._context.check_open()
        self._stream._timeline.wait(self._work)

    @property
    def done(self) -> bool:
        self._stream._context.check_open()
        return self._stream._timeline.has_done(self._work)

    def seconds_since(self, earlier: "Event") -> float:
        """By the GPU's clock. It waits for both events."""
        earlier.synchronize()
        self.synchronize()
        assert self._work.signal and earlier._work.signal
        return (self._work.signal.ended_at - earlier._work.signal.ended_at) / TICKS_PER_SECOND
