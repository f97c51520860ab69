"""`--shuffle` changes what a card is free to change, and the same seed does it the same way."""

from tests.test_programs import assert_passes


def test_orders_are_random_and_repeat(rocm, hipcc):
    def outcome(*flags):
        lines = rocm.on_gpu("gfx90a", hipcc("lucky.hip", "-O2"), flags=flags).stdout.splitlines()
        return {name: tuple(map(int, values)) for name, *values in map(str.split, lines)}

    plain, in_order = outcome("--threads", 1), tuple(range(8))
    assert (plain["waves"], plain["workgroups"]) == (in_order, in_order)
    shuffled = [outcome("--shuffle", seed) for seed in range(4)]
    again = outcome("--shuffle", 0)
    for name in ("waves", "workgroups", "fresh"):
        assert len({each[name] for each in (plain, *shuffled)}) == 5
        assert again[name] == shuffled[0][name]
    assert {tuple(sorted(each[name])) for each in shuffled for name in ("waves", "workgroups")} == {
        in_order
    }
    assert (0,) in {each["streams"] for each in shuffled}  # the later launch came first


def test_a_right_program_stays_right(rocm, hipcc):
    assert_passes(rocm.on_gpu("gfx1030", hipcc("workgroups.hip", "-O3"), flags=["--shuffle", 1]))
