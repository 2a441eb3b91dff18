#!/usr/bin/env bash
# bochs.sh PROGRAM: runs a static program on an emulated CPU with AVX-512.
. "$(dirname "$0")/common.sh"
prefix=$root/build/bochs
gcc -c "$programs/bare_machine.S" -o rom.o
objcopy -O binary -j .text rom.o rom
cat >settings <<END
cpu: model=tigerlake, reset_on_triple_fault=0
# The program must lie within one block.
memory: guest=512, host=512, block_size=8192
romimage: file=rom
vgaromimage: file=$prefix/usr/share/seabios/vgabios-isavga.bin
optramimage1: file=$1, address=0x1000000
display_library: term
sound: driver=dummy
log: log
END
libraries=$prefix/usr/lib/x86_64-linux-gnu
# Bochs takes the end of the program for a fault, so only the output tells.
TERM=dumb LTDL_LIBRARY_PATH=$libraries/bochs/plugins "$libraries/ld-linux-x86-64.so.2" \
  --library-path "$libraries:$libraries/pulseaudio" "$prefix/usr/bin/bochs-bin" -q -f settings </dev/null &>errors || true
sed -nE 's/.*\[BIOS *\] //p' log | grep . || fail "$(cat errors; tail -40 log)"
