# Sourced by every script of the matrix. Each runs in an empty folder outside the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
programs=$root/tests/programs
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# conda-forge's xsimd and Eigen, which ./dev test --all installs. Debian's are the usual ones.
newest=$root/build/newest
declare -A dependencies=(
  [debian]="-isystem /usr/include/eigen3 -idirafter /usr/include"
  [newest]="-isystem $newest/include -isystem $newest/include/eigen3"
)

unrun=$("$root/tests/unrun_flags.sh")

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# The cross compiler must see xsimd, but none of this machine's other headers.
cross_flags() {
  mkdir -p cross
  ln -sfn "$1/include/xsimd" cross/xsimd
  echo "-isystem $work/cross"
}
