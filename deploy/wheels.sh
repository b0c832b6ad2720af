#!/usr/bin/env bash
# Fills a folder with every wheel that a plain install needs, for a Linux box with no network.
#
#   wheels.sh FOLDER [MACHINE [PYTHON_VERSION]]    MACHINE is x86_64 or aarch64. It needs uv.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
folder=${1:?give a folder for the wheels} machine=${2:-$(uname -m)} version=${3:-$(cat "$root/.python-version")}
python=${PYTHON:-python3}
glibc=35 # Ubuntu 22.04 and JetPack 6; Debian 12 and JetPack 7 are newer

mkdir -p "$folder"
rm -rf "$root/build/lib"
"$python" -m pip wheel --quiet --no-deps --wheel-dir "$folder" "$root"
# pip would read the dependencies' markers for this machine, and not for the box.
"$python" -m uv pip compile --quiet --no-header --no-annotate --only-binary :all: \
    --python-platform "$machine-manylinux_2_$glibc" --python-version "$version" \
    "$root/pyproject.toml" >"$folder/requirements.txt"
platforms=(--platform "manylinux2014_$machine")
for minor in $(seq 17 $glibc); do platforms+=(--platform "manylinux_2_${minor}_$machine"); done
"$python" -m pip download --quiet --no-deps --only-binary :all: --python-version "$version" \
    "${platforms[@]}" --dest "$folder" --requirement "$folder/requirements.txt"
