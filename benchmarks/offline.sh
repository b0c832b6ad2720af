#!/usr/bin/env bash
# Checks and times the GPU backends on a machine that has no network. See docs/gpu.md.
#
#   offline.sh pack FRAMES PASSPORTS   with a network: fills .kit with wheels and photos
#   offline.sh run [OPTION]...         without one: runs `callosity bench --backends`
#   offline.sh nvimgcodec [OPTION]...  the same, decoding with nvImageCodec
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
kit=$root/.kit
python=${PYTHON:-python3} version=${PYTHON_VERSION:-3.12} # that of the machine with the GPU

case ${1:-} in
pack)
    rm -rf "$kit"
    mkdir -p "$kit/frames" "$kit/passports"
    there=(--quiet --only-binary=:all: --python-version "$version")
    for glibc in 2014 _2_17 _2_24 _2_27 _2_28; do there+=(--platform "manylinux${glibc}_x86_64"); done
    download=("$python" -m pip download "${there[@]}" --dest "$kit/wheels")
    "${download[@]}" aiohttp grpcio-health-checking grpcio-reflection hpack platformdirs \
        prometheus-client psutil pydantic python-dateutil typer uvloop
    "${download[@]}" --no-deps simplejpeg # the machine has its own NumPy
    # Less its other Pythons and formats, and the __init__.py that would hide other NVIDIA packages.
    "$python" -m pip install "${there[@]}" --no-compile --target "$kit/whole" 'nvidia-nvimgcodec-cu13[nvjpeg]'
    find "$kit/whole" \( -name '*.cpython-*' ! -name "*-${version/./}-*" -o -name '*_ext.so*' ! -name '*jpeg_*' \) -delete
    tar -C "$kit/whole" --exclude ./nvidia/__init__.py -czf "$kit/nvimgcodec.tar.gz" .
    rm -r "$kit/whole"
    # The smallest files, so that all fits in one transfer.
    find -L "$2" -iname '*.jpg' -printf '%s %p\n' | sort -n | sed -n '1,8s/^[0-9]* //p' |
        while read -r photo; do cp "$photo" "$kit/frames"; done
    find -L "$3" -iname '*.jpg' | sort | sed -n 1,250p | while read -r photo; do cp "$photo" "$kit/passports"; done
    megabytes=$(cd "$root" && (git ls-files -z; find .kit -type f -print0) | du -cb --files0-from=- | awk 'END { print int($1 / 2^20) + 1 }')
    echo "the checkout and .kit take $megabytes MiB"
    [ "$megabytes" -le 64 ]
    ;;
run | nvimgcodec)
    site=$(mktemp -d)
    trap 'rm -rf "$site"' EXIT
    "$python" -m pip install --quiet --no-index --no-deps --no-compile --target "$site" "$kit"/wheels/*.whl
    [ "$1" = run ] || tar -C "$site" -xzf "$kit/nvimgcodec.tar.gz"
    shift
    mkdir "$site/callosity"
    ln -s "$root"/{benchmarks,cli,engine,proto,server,survey} "$site/callosity"
    export PYTHONPATH=$site
    "$python" -m callosity.cli doctor >&2
    "$python" -m callosity.cli bench "$kit/frames" --backends --passports "$kit/passports" --seconds 3 --json "$@"
    ;;
*)
    sed -n '2,6s/^# \{0,1\}//p' "$0" >&2
    exit 2
    ;;
esac
