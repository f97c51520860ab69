import math

import pytest

from pumice.quantities import parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "binary", "decimal"),
    [
        ("512M", 512 << 20, 512_000_000),
        ("16g", 16 << 30, 16_000_000_000),
        (" 1.5 GB", 3 << 29, 1_500_000_000),
        ("2GiB", 2 << 30, 2 << 30),
        ("2Gi", 2 << 30, 2 << 30),
        ("3 gigabytes", 3 << 30, 3_000_000_000),
        ("70000000", 70_000_000, 70_000_000),
        ("70000000b", 70_000_000, 70_000_000),
    ],
)
def test_a_size_has_its_value(text, binary, decimal):
    assert (parse_size(text, binary=True), parse_size(text, binary=False)) == (binary, decimal)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "lots",
        "-1G",
        "1,5G",
        "1G 2M",
        "9" * 400 + ".5G",
        "16 garbage",
        "8 bits",
        "1Gbit",
        "1.2.3G",
    ],
)
def test_what_is_no_size_is_refused(text):
    with pytest.raises(ValueError):
        parse_size(text, binary=True)


def test_a_duration_is_in_seconds():
    seconds = {"30": 30, ".5": 0.5, "1e3": 1000, "inf": math.inf, "90s": 90, "5m": 300, "2 h": 7200}
    assert {text: parse_duration(text) for text in seconds} == seconds
    for text in ("soon", "5 mice", "1h 30m"):
        with pytest.raises(ValueError):
            parse_duration(text)
