#!/bin/sh
# Has pip make a wheel from the repository and install it in a fresh environment, which then trains
# and converts a model outside the checkout. `pip install` of a folder or a URL takes the same steps.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

python3 -m venv fresh
fresh/bin/pip wheel --quiet --no-deps --wheel-dir wheels "git+file://$root"
fresh/bin/pip install --quiet wheels/stepgrad-*.whl
fresh/bin/pip freeze
fresh/bin/python -I "$root/python/examples/sweep.py" --methods learned --bits 4 --seeds 1 |
  awk '{ print } $1 == "learned" && $4 > 90 { learned = 1 } END { exit !learned }'
find fresh -path '*/stepgrad/_C/core.pyi' | grep -q .
