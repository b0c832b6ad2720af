#!/usr/bin/env bash
# Runs the plain install on an emulated 64-bit Arm, and compares its answers with this machine's.
# It proves answers, not speed. It needs Debian's mmdebstrap and qemu-user-static, and uv.
#
#   arm.sh [PHOTOS]    a folder with a few photos; by default, drawn ones
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
export PYTHON=${PYTHON:-python3}
version=3.13 # of Debian 13, and so of Raspberry Pi OS
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -rf "$scratch"' EXIT
mkdir "$scratch/flight"
[ -z "${1:-}" ] || cp -rL "$1"/. "$scratch/flight"
cd "$scratch"
[ -n "${1:-}" ] || "$PYTHON" - <<'PYTHON'
from pathlib import Path
from callosity.benchmarks.drawing import Whale, draw_photo

Path("flight/whale.jpg").write_bytes(draw_photo([Whale(0, 1500, 1000)], 0))
Path("flight/sea.jpg").write_bytes(draw_photo([], 1))
PYTHON

mmdebstrap --quiet --variant=extract --architectures=arm64 \
    --include="python$version,libstdc++6,tzdata" trixie debian
ln -s usr/lib debian/lib # a package that is only unpacked does not make this link
# ONNX Runtime crashes on reading this machine's /proc/cpuinfo. QEMU looks in the root first.
mkdir -p debian/proc
for core in $(seq 0 $(($(nproc --all) - 1))); do
    printf 'processor\t: %d\nCPU implementer\t: 0x41\nCPU architecture: 8\n' "$core"
    printf 'CPU variant\t: 0x4\nCPU part\t: 0xd0b\nCPU revision\t: 1\n\n'
done >debian/proc/cpuinfo
"$root/deploy/wheels.sh" wheels aarch64 "$version"
"$PYTHON" -m uv pip install --quiet --no-index --no-deps --target site \
    --python-version "$version" --python-platform aarch64-manylinux_2_35 wheels/*.whl
here=("$PYTHON" -m callosity.cli)
# A Cortex-A76 has the instruction set of a Raspberry Pi 5, and nearly that of a Jetson Orin.
arm=(env PYTHONPATH="$scratch/site" qemu-aarch64-static -cpu cortex-a76 -L debian
    "debian/usr/bin/python$version" -m callosity.cli)

"${arm[@]}" doctor | tee doctor.txt
grep -q NEON doctor.txt
for verb in identify segment; do
    "${here[@]}" $verb flight --json --device cpu >"$verb.here"
    "${arm[@]}" $verb flight --json >"$verb.arm"
done
"${arm[@]}" survey flight --out results
test -s results/review.html
mkfifo ready
"${arm[@]}" serve --port 0 >ready &
read -r addresses <ready
server=$("$PYTHON" -c 'import json, sys; print(json.loads(sys.argv[1])["grpc"])' "$addresses")
"${here[@]}" identify flight --json --server "$server" | diff - identify.arm

"$PYTHON" - <<'PYTHON'
import json
from pathlib import Path

for verb, key in ("identify", "animals"), ("segment", "regions"):
    here, arm = (
        [json.loads(line)[key] for line in Path(f"{verb}.{side}").read_text().splitlines()]
        for side in ("here", "arm")
    )
    pairs = [p for both in zip(here, arm, strict=True) for p in zip(*both, strict=True)]
    shift = max(
        abs(x - y) / max(a["box"][2:]) for a, b in pairs for x, y in zip(a["box"], b["box"])
    )
    print(f"{verb}: {len(pairs)} {key} in {len(here)} photos; boxes differ by up to {shift:.2%}")
    assert shift <= 0.025  # of a head's box: about the 0.05 d that a GPU is allowed
    for a, b in pairs if verb == "identify" else ():
        assert a["matches"][0]["individual"] == b["matches"][0]["individual"], (a, b)
PYTHON
