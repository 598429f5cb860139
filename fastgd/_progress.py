"""The progress bar."""

import sys
import time
from typing import Any

from fastgd._interrupts import holding_interrupts

_DELAY_SECONDS = 2.0


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Step, cost and time left. tqdm is imported only once there is something to show."""

    def __init__(self, wanted: bool | None, total: int) -> None:
        self._wanted, self._total = wanted, total
        self._bar: Any = None
        self._due = time.perf_counter() + (0 if wanted else _DELAY_SECONDS)

    def show(self, step: int, cost: float) -> None:
        if self._bar is None:
            if self._wanted is False or time.perf_counter() < self._due:
                return
            if not (self._wanted or _is_watched()):
                return
            with holding_interrupts():
                from tqdm import tqdm

            self._bar = tqdm(
                total=self._total, initial=step, unit="step", unit_scale=True, miniters=1
            )
        self._bar.set_postfix_str(f"cost={cost:.6g}", refresh=False)
        self._bar.update(step - self._bar.n)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
