from operator import neg, or_

from pumice.translate.dataflow import predecessors, solve

# 1 and 2 are a loop, and nothing leads to 4.
EDGES = {0: [1], 1: [2], 2: [1, 3], 3: [], 4: [3]}


def passing_along(edges, last_seen):
    def transfer(vertex, passed):
        last_seen[vertex] = passed
        return dict.fromkeys(edges[vertex], passed | {vertex})

    return transfer


def test_what_a_loop_adds_reaches_its_head_and_its_exit():
    last_seen = {}
    states = solve({0: set()}, passing_along(EDGES, last_seen), or_)
    assert states == last_seen == {0: set(), 1: {0, 1, 2}, 2: {0, 1, 2}, 3: {0, 1, 2}}


def test_an_analysis_runs_backwards_over_the_predecessors():
    states = solve({3: set()}, passing_along(predecessors(EDGES), {}), or_, rank=neg)
    assert states == {0: {1, 2, 3}, 1: {1, 2, 3}, 2: {1, 2, 3}, 3: set(), 4: {3}}
