"""A fork server, which loads LLVM and the translator once for all workers.

The driver cannot fork them itself, since it has threads. It sends the server one end of a socket
for each worker, which lives until that socket or the server's own is closed.
"""

import faulthandler
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable

from pumice.translate.service.workers import cannot_start


def serve_forks(work: Callable[[socket.socket], None]) -> None:
    """On the socket that is standard input."""
    requests = socket.socket(fileno=sys.stdin.fileno())

    def be_worker(channel: socket.socket, niceness: int) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        requests.close()
        os.nice(niceness)
        work(channel)

    faulthandler.enable()  # the driver is not a worker's parent, and has only the log to go by
    signal.signal(signal.SIGTERM, lambda *_: requests.shutdown(socket.SHUT_RD))
    while files := (request := socket.recv_fds(requests, 1, 1))[1]:
        with socket.socket(fileno=files[0]) as channel:
            arguments = channel, request[0][0]
            try:
                multiprocessing.get_context("fork").Process(None, be_worker, args=arguments).start()
            except OSError as error:
                print(cannot_start(error), file=sys.stderr, flush=True)
    for worker in multiprocessing.active_children():
        worker.kill()
        worker.join()
