from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

from pumice.driver.state.images import Images

HEADER = b"\x7fELF".ljust(64, b"\0")


def connection():
    return Mock(read=Mock(side_effect=lambda address, size: HEADER[address : address + size]))


def test_no_thread_gets_an_image_that_reads_through_another_s_connection():
    allocation = SimpleNamespace(handle=1, address=0, size=len(HEADER))
    images = Images(Mock(containing=lambda address: allocation))
    mine, theirs = connection(), connection()
    with ThreadPoolExecutor(1) as other:

        def overtaken(address, size):
            other.submit(images.at, theirs, 0, 1).result()
            return HEADER[address : address + size]

        mine.read.side_effect = overtaken
        loaded = images.at(mine, 0, 1)
        assert other.submit(images.at, theirs, 0, 1).result() is not loaded
    assert images.at(mine, 0, 1) is loaded
