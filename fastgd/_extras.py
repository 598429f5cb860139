"""Optional dependencies."""

import importlib
from types import ModuleType

from fastgd._interrupts import holding_interrupts


@holding_interrupts()
def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module.partition('.')[0]}, which comes with the extra fastgd[{extra}]: "
            f'run pip install ".[{extra}]" in the fastgd folder'
        ) from error
