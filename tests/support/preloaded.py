"""What the server in forked.py does once, so that hundreds of commands need not."""

import gc
import sys
from importlib import import_module

from pydantic import BaseModel

for name in (
    *("pandas", "sklearn.datasets", "matplotlib.backends.backend_svg", "pyarrow.parquet"),
    *("support.failures", "vertree.scenarios.predict", "vertree.scenarios.experiments.report"),
    *("vertree.parties.server", "vertree.parties.deployed", "vertree.coordinator.deployed"),
    *("vertree.parties.protocols.mpc", "vertree.coordinator.protocols.mpc"),
    *("vertree.scenarios.reports.model_report", "vertree.parties.hosting", "vertree.plugins"),
):
    import_module(name)

for module in [module for name, module in sys.modules.items() if name.startswith("vertree.")]:
    for kind in list(vars(module).values()):
        if isinstance(kind, type(BaseModel)) and kind.__module__ == module.__name__:
            kind.model_rebuild()

gc.freeze()  # Or each command's collector would copy all the server's pages.
