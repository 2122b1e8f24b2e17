import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
from adpipe._utils import sideline

sideline.usable_cores = lambda: 2
{before}
with sideline.on_the_sideline("drawing:draw") as draw:
    draw(sys.argv[1])
print(os.getpid() != int(open(sys.argv[1]).read()), "drawing" in sys.modules)
"""


def run(folder, file, before=""):
    (folder / "drawing.py").write_text("import os\ndef draw(path):\n    open(path, 'w').write(str(os.getpid()))")
    (folder / "script.py").write_text(SCRIPT.format(before=before))
    return subprocess.run([sys.executable, folder / "script.py", folder / file], capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_the_import_and_the_call_are_made_in_a_fork(tmp_path):
    assert run(tmp_path, "page").stdout == "True False\n"


@pytest.mark.parametrize(
    "before",
    [
        "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()",
        "import multiprocessing; multiprocessing.current_process().daemon = True",
    ],
)
def test_a_process_that_has_threads_or_is_a_pools_worker_is_not_forked(tmp_path, before):
    assert run(tmp_path, "page", before).stdout == "False True\n"


def test_an_error_reaches_the_caller(tmp_path):
    done = run(tmp_path, "absent/page")
    assert done.returncode == 1 and done.stderr.splitlines()[-1].startswith("FileNotFoundError")
    assert "drawing.py" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_work_done_meanwhile_gives_its_result_and_a_log_in_order():
    script = """
import os
from adpipe._utils import sideline

sideline.usable_cores = lambda: 2
print("before")
with sideline.meanwhile(lambda: print("during") or os.getpid()) as result:
    print(result() != os.getpid())
with sideline.meanwhile(lambda: print("once") or 1 / 0) as result:
    result()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "before\nduring\nTrue\nonce\n"
    assert done.stderr.splitlines()[-1].startswith("ZeroDivisionError")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_forked_workers_inherit_their_jobs():
    script = """
from adpipe.evaluation.spread import spread

def run(job, device):
    return next(job)

# A generator cannot be pickled.
print(sorted(spread(run, [(one for one in [number]) for number in range(5)], ["cpu"], n_workers=2)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[0, 1, 2, 3, 4]\n"
