#!/usr/bin/env bash
# Installs the built wheel outside the checkout, from a folder of wheels alone, and uses it there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
export PYTHON=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$root/deploy/wheels.sh" arm aarch64
ls arm/onnxruntime_gpu-*aarch64.whl arm/av-*aarch64.whl arm/simplejpeg-*aarch64.whl

"$root/deploy/wheels.sh" wheels "$(uname -m)" "$("$PYTHON" -c 'import sysconfig as s; print(s.get_python_version())')"
"$PYTHON" -m venv box
box/bin/pip install --quiet --isolated --no-index --find-links wheels callosity
box/bin/python - <<'PYTHON'
import importlib.util, pathlib
from callosity.benchmarks.drawing import Whale, draw_photo

assert importlib.util.find_spec("torch") is None
pathlib.Path("flight").mkdir()
pathlib.Path("flight/a.jpg").write_bytes(draw_photo([Whale(0, 1500, 1000)], 0))
PYTHON
box/bin/callosity identify flight | grep "1 animal"
box/bin/callosity segment flight | grep "1 region"
box/bin/callosity survey flight --out results
grep -q a.jpg results/review.html
