#!/bin/sh
# Unpacks Debian's arm64 builds of the libraries that we build and run with in FOLDER/root. To install
# them the system would need a second architecture, so apt gets lists of its own.
# usage: fetch_aarch64.sh FOLDER
set -eu
mkdir -p "$1/lists/partial"
cd "$1"
set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::Lists=$PWD/lists" \
  -o Dir::State::Status=/dev/null -o Dir::Cache=/dev/null -o APT::Sandbox::User="$(id -un)"
apt-get "$@" update
apt-get "$@" download libxtensor-dev libxsimd-dev libfmt-dev '?name(^libfmt[0-9]+$)' zlib1g zlib1g-dev \
  libutf8proc-dev '?name(^libutf8proc[0-9]+$)' libc6 libgcc-s1 libgomp1 libstdc++6
for package in *.deb; do dpkg-deb --extract "$package" root; done
# The link to the shared zlib is absolute; the static one serves as well.
rm -r lists ./*.deb root/usr/lib/aarch64-linux-gnu/libz.so
