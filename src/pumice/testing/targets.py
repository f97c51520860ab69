"""The list of targets that a test run is asked for."""

from pumice.isa.targets import find_target


def parse_targets(names: str) -> list[str]:
    """As they were given, since a name may carry features."""
    targets = [name.strip().lower() for name in names.split(",")]
    for target in targets:
        find_target(target)
    return list(dict.fromkeys(targets))
