#!/usr/bin/env bash
# same_bits.sh TARGET debian|newest COMPILER FLAGS...: that build gives the release's fingerprint.
# The target is native, bochs (native, and AVX-512 emulated), aarch64, riscv64, mingw or msvc.
. "$(dirname "$0")/common.sh"
flags="$(cross_flags "$([[ $2 == newest ]] && echo "$newest" || echo /usr)") -static"
compile() { "${compiler[@]}" -std=c++17 -I"$root/include" $flags "$programs/fingerprint.cpp" "$@"; }
compiler=("${@:3}") launcher=
export WINEPREFIX=$work/wine WINEDEBUG=-all
case $1 in
  native) flags=${dependencies[$2]} ;;
  bochs) ;;
  aarch64 | riscv64) launcher=qemu-$1 ;;
  mingw) launcher=wine ;;
  msvc)
    mingw=$(dirname "$(x86_64-w64-mingw32-g++-posix -print-libgcc-file-name)")
    flags="$(cross_flags "$newest") --target=x86_64-pc-windows-msvc -fgnuc-version=12 -fno-exceptions -nostdinc++
      -isystem $mingw/include/c++ -isystem $mingw/include/c++/x86_64-w64-mingw32 -idirafter /usr/x86_64-w64-mingw32/include
      -D__MINGW32__ -D__MINGW64__ -include $programs/msvc_prelude.hpp"
    launcher=wine ;;
  *) fail "unknown target $1" ;;
esac
if [[ $1 == msvc ]]; then
  compile -c -o fingerprint.o
  clang-19 --target=x86_64-w64-mingw32 -fuse-ld=lld -L"$mingw" -Wl,-Xlink=/alternatename:__chkstk=___chkstk_ms \
    fingerprint.o -o fingerprint.exe
else
  compile -o fingerprint.exe
fi
$launcher ./fingerprint.exe | tee output
[[ $launcher != wine ]] || wineserver -w
grep -q "as expected" output
[[ $launcher != wine ]] || grep -q "on avx2 (avx2): as expected" output
[[ $1 != bochs ]] || "$root/tests/matrix/bochs.sh" "$work/fingerprint.exe" | grep "on avx512 (avx512): as expected"
