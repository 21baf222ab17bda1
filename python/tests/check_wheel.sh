#!/bin/sh
# Installs the package in two fresh environments, from a wheel and from git, and has each
# train and convert a model outside the checkout.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

python3 -m venv from-wheel
from-wheel/bin/pip wheel --quiet --no-deps --wheel-dir wheels "$root"
from-wheel/bin/pip install --quiet wheels/stepgrad-*.whl

python3 -m venv from-git
from-git/bin/pip install --quiet "git+file://$root"

for environment in from-wheel from-git; do
  "$environment/bin/pip" freeze
  "$environment/bin/python" -I "$root/python/examples/sweep.py" --methods learned --bits 4 --seeds 1 |
    awk '{ print } $1 == "learned" && $4 > 90 { learned = 1 } END { exit !learned }'
  find "$environment" -path '*/stepgrad/_C/core.pyi' | grep -q .
done
