#!/bin/bash
# Installs the last commit as a user would, in a new environment outside the checkout: from a built wheel, then from a
# git URL. Each must run the demo, and every extra must fit beside the others. Needs about 10 GB in $TMPDIR.
#
#   benchmarks/clean_install.sh
set -euo pipefail
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
git clone --quiet "$checkout" clone
python3 -m venv venv
source venv/bin/activate
set -x

check() {
    pip check
    python -c 'import adpipe, sys; assert adpipe.__file__.startswith(sys.prefix), adpipe.__file__'
    adpipe --version
    adpipe demo "$1"
    adpipe preprocess "$1/download" -o unused --recipe paper --dry-run | tail -1
    test -s "$1/derivatives/report.html" -a -s "$1/runs/six-stage/report.html"
}

pip wheel --quiet --no-deps --wheel-dir dist ./clone
rm -rf clone
wheel=$(echo dist/*.whl)
pip install --quiet "$wheel"
check from-wheel

# The dependencies stay: the wheel has shown that they install.
pip uninstall --quiet --yes adpipe
pip install --quiet "adpipe @ git+file://localhost$checkout"
check from-git

extras=$(python -c 'from importlib.metadata import metadata; print(*metadata("adpipe").get_all("Provides-Extra"), sep=",")')
pip install --quiet "adpipe[$extras] @ git+file://localhost$checkout"
pip check
python -c 'import antspynet, openai'
echo "Both installations passed, and so did the extras: $extras"
