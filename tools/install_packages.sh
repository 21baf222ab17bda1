#!/bin/sh
# Installs those of the given Debian or Ubuntu packages that are missing.
set -eu

# On other systems CMake finds or downloads the libraries, and names what it cannot get.
command -v apt-get >/dev/null || exit 0

missing=
for package in "$@"; do
  dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
    grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing the missing packages:$missing"
sudo=
if [ "$(id -u)" != 0 ]; then
  sudo=$(command -v sudo) || {
    echo "There is no sudo here. As root, run: apt-get install$missing" >&2
    exit 1
  }
fi
$sudo apt-get update -qq
# shellcheck disable=SC2086 # one word for each package
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
