"""benchmarks/startup.py times these commands. Here, none may import what would make it slow."""

import subprocess
import sys

from tests.conftest import REPOSITORY

TRY_ALL = """
import runpy, sys
from pathlib import Path
from click.testing import CliRunner

startup = runpy.run_path(sys.argv[1])
startup["prepare"](Path.cwd())
for line, status in startup["expected_statuses"]().items():
    result = CliRunner().invoke(startup["main"], line.split())
    assert result.exit_code == status, (line, result.output)
    assert "numpy" not in sys.modules, f"adpipe {line} imported numpy"
"""


def test_help_and_usage_errors_come_before_the_heavy_imports(tmp_path):
    command = [sys.executable, "-c", TRY_ALL, REPOSITORY / "benchmarks" / "startup.py"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
