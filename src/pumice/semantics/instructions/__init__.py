"""The instruction set, a module for each family. Importing a module defines its instructions."""

import pkgutil
from importlib import import_module

for module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")
