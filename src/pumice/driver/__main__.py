"""A driver for `Instance.spawn`: DIRECTORY CONFIG LISTENER OWNER."""

import ast
import os
import socket
import sys
from pathlib import Path

from pumice.driver.config import Config
from pumice.driver.instance import run_driver

if not os.fork():  # so that it is no child of its owner, who may wait for all of those
    listener, owner = (socket.socket(fileno=int(fd)) for fd in sys.argv[3:])
    run_driver(Path(sys.argv[1]), Config(*ast.literal_eval(sys.argv[2])), listener, owner)
os._exit(0)
