"""What `pumice debug` has gdb run: it adds the commands, and connects to gdb's events."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import gdb  # type: ignore[import-untyped]

# Only this package: the others, and those beside Pumice, are made for another Python.
sys.modules["pumice"] = ModuleType("pumice")
sys.modules["pumice"].__path__ = [str(Path(__file__).parents[1])]
sys.dont_write_bytecode = True
breakpoints, session, views = (
    import_module(f"pumice.debug.{name}") for name in ("breakpoints", "session", "views")
)


def _command(name: str, function: Callable[[str], None]) -> None:
    class Command(gdb.Command):  # type: ignore[misc]
        __doc__ = function.__doc__

        def invoke(self, argument: str, from_tty: bool) -> None:
            try:
                function(argument.strip())
            except gdb.error as error:
                raise gdb.GdbError(str(error)) from None

    Command(name, gdb.COMMAND_USER, gdb.COMPLETE_NONE, name == "gpu")


def _function(name: str, function: Callable[..., Any]) -> None:
    class Function(gdb.Function):  # type: ignore[misc]
        __doc__ = function.__doc__

        def invoke(self, *arguments: Any) -> Any:
            return function(*arguments)

    Function(name)


_command("gpu", lambda _: gdb.execute("help gpu"))
_command("gpu waves", views.list_waves)
_command("gpu wave", views.choose_wave)
_command("gpu lane", views.choose_lane)
_command("gpu registers", views.show_registers)
_command("gpu lds", views.show_lds)
_command("gpu arguments", views.show_arguments)
_command("gpu break", breakpoints.add_tied)
_command("gpu watch", breakpoints.add_watchpoint)
_command("pumice-adopt-watchpoint", breakpoints.adopt_watchpoint)
_function("_lds", views.lds)
_function("_argument", views.argument)
_function("_in_workgroup", breakpoints.in_workgroup)
_function("_in_thread", breakpoints.in_thread)
_function("_has_changed", breakpoints.has_changed)
_function("_pumice_stops_here", session.stops_here)
gdb.events.new_objfile.connect(session.on_library)
gdb.events.stop.connect(session.on_stop)
for _event in ("created", "modified", "deleted"):
    getattr(gdb.events, f"breakpoint_{_event}").connect(session.on_breakpoint)
gdb.execute("define hookpost-watch\npumice-adopt-watchpoint\nend")
gdb.execute("set breakpoint pending on")
gdb.execute("set print thread-events off")
gdb.execute("catch signal SIGINT", to_string=True)
gdb.execute("condition $bpnum $_pumice_stops_here()")
if os.environ.get("PUMICE_DEBUG_CHECK"):  # the checker closes pages, and catches those faults
    gdb.execute("handle SIGSEGV nostop noprint pass", to_string=True)
    gdb.execute("catch signal SIGSEGV", to_string=True)
    gdb.execute("condition $bpnum $_siginfo.si_code != 2 && $_siginfo.si_code != 4")
# gdb itself runs without Pumice's library, and gives it to the program.
gdb.execute(f"set environment LD_PRELOAD={os.environ['PUMICE_DEBUG_PRELOAD']}")
