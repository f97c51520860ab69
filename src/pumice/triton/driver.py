"""What Triton asks of a driver. Each launch is over when it returns, so there are no streams."""

import os
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase


class Event:
    def __init__(self, enable_timing: bool = False) -> None:
        self._seconds = 0.0

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def synchronize(self) -> None:
        pass

    def elapsed_time(self, end: "Event") -> float:
        return (end._seconds - self._seconds) * 1000


class Driver(DriverBase):
    is_chosen = False  # by `use`

    def __init__(self, target: str | None = None, **options: Any) -> None:
        """Triton passes nothing, and then gets the GPU that a ROCm program would."""
        from pumice.triton import autotuning, launcher, utils

        if not options:
            first = os.environ.get("ROCR_VISIBLE_DEVICES", "").partition(",")[0]
            options = {"index": int(first) if first.isdecimal() else 0}
        self._device = utils.open_device(target, **options)
        self.utils = utils.Utils(self._device)
        self.launcher_cls = launcher.Launcher
        autotuning.switch_to(self._device)

    @classmethod
    def is_active(cls) -> bool:
        """When it is asked for by name, or under `pumice run` if no other driver would work."""
        from triton.backends import backends

        if cls.is_chosen or os.environ.get("TRITON_DEFAULT_BACKEND") == "pumice":
            return True
        others = (each.driver for each in backends.values() if each.driver is not cls)
        return bool(os.environ.get("PUMICE_DRIVER")) and not any(e.is_active() for e in others)

    def get_current_device(self) -> object:
        """Triton keeps its kernels under this, so it must not be a number that a card has too."""
        return self._device

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("hip", self._device.target, self._device.wave_size)

    def get_active_torch_device(self) -> object:
        import torch

        has_card = self._device.backend == "cuda" and torch.cuda.is_available()
        return torch.device("cuda", 0) if has_card else torch.device("cpu")

    def map_python_to_cpp_type(self, ty: str) -> str:
        from triton.backends.amd.driver import ty_to_cpp

        return str(ty_to_cpp(ty))

    def get_benchmarker(self) -> Callable[..., object]:
        from triton.testing import do_bench

        return do_bench  # type: ignore[no-any-return]

    def get_device_interface(self) -> SimpleNamespace:
        """As much of `torch.cuda` as benchmarks use."""
        return SimpleNamespace(Event=Event, synchronize=lambda device=None: None)

    def get_empty_cache_for_benchmark(self) -> None:
        pass

    def clear_cache(self, cache: None) -> None:
        pass
