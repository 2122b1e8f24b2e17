import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Each loads the script as the docs say, then asks what Tab would offer after the words in $LINE.
ASK = {
    "bash": 'eval "$(adpipe completion bash)"; COMP_WORDS=($LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); '
    'complete -p adpipe >/dev/null && _adpipe_completion adpipe; printf "%s\\n" "${COMPREPLY[@]}"',
    "fish": 'adpipe completion fish | source; complete --do-complete "$LINE"',
}


def in_shell(shell, script, folder, **variables):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(folder), **variables}
    ended = subprocess.run([shell, "-c", script], env=environment, cwd=folder, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return [line.split("\t")[0] for line in ended.stdout.splitlines()]


@pytest.mark.parametrize("shell", ASK)
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("adpipe prep", ["preprocess"]),
        ("adpipe cells train --lab", ["--labels"]),
        ("adpipe preprocess --skull-strip a", ["antspynet"]),
        ("adpipe preprocess --recipe no", ["no-gsr"]),
    ],
)
def test_tab_completes_commands_options_and_values(shell, line, offered, tmp_path):
    assert in_shell(shell, ASK[shell], tmp_path, LINE=line) == offered


def test_zsh_registers_the_completion(tmp_path):
    script = 'autoload -U compinit; compinit -u; eval "$(adpipe completion zsh)"; print $_comps[adpipe]'
    assert in_shell("zsh", script, tmp_path) == ["_adpipe_completion"]
