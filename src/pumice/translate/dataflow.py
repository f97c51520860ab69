"""The worklist solver that finds each analysis's fixed point over a control-flow graph."""

import heapq
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

Vertex = TypeVar("Vertex")
State = TypeVar("State")


def solve(
    starts: Mapping[Vertex, State],
    transfer: Callable[[Vertex, State], Mapping[Vertex, State]],
    join: Callable[[State, State], State],
    rank: Callable[[Any], int] = int,
) -> dict[Vertex, State]:
    """The state that flows into each vertex that is reached, in either direction.

    `transfer` gives what flows out along each edge; its last call for a vertex is with the final
    state. `join` takes the old state first. Of the vertices that wait, the lowest in `rank` goes
    next, and no two may rank the same.
    """
    states = dict(starts)
    waiting = {rank(vertex): vertex for vertex in starts}
    heap = sorted(waiting)
    while heap:
        vertex = waiting.pop(heapq.heappop(heap))
        for other, state in transfer(vertex, states[vertex]).items():
            if other in states and (state := join(states[other], state)) == states[other]:
                continue
            states[other] = state
            if rank(other) not in waiting:
                waiting[rank(other)] = other
                heapq.heappush(heap, rank(other))
    return states


def reach(starts: Iterable[Vertex], onward: Callable[[Vertex], Iterable[Vertex]]) -> set[Vertex]:
    """With the starts."""
    pending = list(starts)
    seen = set(pending)
    while pending:
        for vertex in onward(pending.pop()):
            if vertex not in seen:
                seen.add(vertex)
                pending.append(vertex)
    return seen


def predecessors(successors: Mapping[Vertex, Iterable[Vertex]]) -> dict[Vertex, list[Vertex]]:
    reverse: dict[Vertex, list[Vertex]] = {vertex: [] for vertex in successors}
    for vertex, others in successors.items():
        for other in others:
            reverse[other].append(vertex)
    return reverse
