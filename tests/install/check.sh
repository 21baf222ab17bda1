#!/bin/sh
# Builds and runs a user's project outside the checkout, against each way of getting stepgrad.
# usage: check.sh BUILD, a folder in which the library and the command are built
set -eu
build=$(cd "$1" && pwd)
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir user
cp "$root/tests/install/CMakeLists.txt" "$root/tests/install/program.cpp" user

fail() {
  echo "$*" >&2
  exit 1
}

# Builds and runs the project in folder $1, with the CMake options that follow.
try_project() {
  way=$1
  shift
  echo "== $way"
  cmake -S user -B "$way" -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON --log-level=WARNING "$@" >/dev/null
  cmake --build "$way" -- --quiet
  (cd "$way" && ./program)
  command=$(grep '"command".*user/program\.cpp' "$way/compile_commands.json")
  leaked=$(echo "$command" | tr ' ' '\n' | grep '^-' | grep -Ev '^-(I.*|isystem|std=.*|o|c)$' || true)
  [ -z "$leaked" ] || fail "$way: these flags reached the user's program:" $leaked
}

try_prefix() {
  try_project "$1" -DCMAKE_PREFIX_PATH="$2"
  grep -q "^stepgrad_DIR:PATH=$2/" "$1/CMakeCache.txt" || fail "$1: another stepgrad was found"
  "$2/bin/stepgrad" --version
}

cmake --install "$build" --prefix "$work/first-prefix" >/dev/null
mv first-prefix "moved prefix"
! grep -rlIF -e "$root" -e "$build" -e first-prefix "moved prefix" || fail "these files name a path"
try_prefix installed "$work/moved prefix"

cpack --config "$build/CPackConfig.cmake" -B packages >/dev/null
mkdir tar
tar -xf packages/*.tar.gz --strip-components 1 -C tar
try_prefix from-tar "$work/tar"
dpkg-deb --extract packages/*.deb deb
try_prefix from-deb "$work/deb/usr"

try_project fetched -DSTEPGRAD_URL="file://$root" -DSTEPGRAD_COMMIT="$(git -C "$root" rev-parse HEAD)"
! grep -E '"file".*stepgrad-(src|build)/(tests|examples|bench|python)/' fetched/compile_commands.json ||
  fail "fetched: more than the library is built"
grep -q '^CMAKE_BUILD_TYPE:STRING=$' fetched/CMakeCache.txt || fail "fetched: the user's build type changed"
grep -q '"command".* -O2 .*stepgrad-build/CMakeFiles/stepgrad\.dir/' fetched/compile_commands.json ||
  fail "fetched: the library is not optimized"
