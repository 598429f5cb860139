import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.reference", "tests.plot.pictures")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture
def reference_data():
    """The folder of other people's data files."""
    folder = os.environ.get("FASTGD_REFERENCE_DATA")
    if not folder:
        pytest.skip("FASTGD_REFERENCE_DATA does not name the folder of public reference data")
    return Path(folder)


@pytest.fixture
def hears_ctrl_c():
    """A process started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def run_python(tmp_path):
    """Run a script in a fresh interpreter, and return what it printed."""

    def run(source, **environment):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, str(script)],
            env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
