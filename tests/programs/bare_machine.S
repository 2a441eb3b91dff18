// A ROM that runs a static Linux program on Bochs, with no system. The program's file lies at IMAGE,
// its one argument is "avx512", and what it writes goes to the log, through the port for BIOS messages.
#define ROM 0xf0000
#define IMAGE 0x1000000
#define STACK 0x3000000
#define HEAP 0x4000000
#define HEAP_END 0x500 /* where that is kept */
#define AT(label) (ROM + label - start)

  .code16
start:
  movl $0x2003, 0x1000  // page tables that map the first GiB to itself
  movl $0x3003, 0x2000
  mov $0x3000, %di
  mov $0x83, %eax
1:mov %eax, (%di)
  add $0x200000, %eax
  add $8, %di
  cmp $0x4000, %di
  jne 1b
  mov $0x1000, %eax
  mov %eax, %cr3
  mov $0x40620, %eax  // PAE, SSE and XSAVE
  mov %eax, %cr4
  mov $0xc0000080, %ecx  // long mode and syscall
  mov $0x101, %eax
  xor %edx, %edx
  wrmsr
  lgdtl %cs:table - start
  mov $0x80000023, %eax
  mov %eax, %cr0
  ljmpl $8, $AT(load)

  .code64
load:
  fninit
  xor %ecx, %ecx
  mov $0xe7, %eax  // the registers of x87, SSE, AVX and AVX-512
  xsetbv
  mov $0xc0000082, %ecx
  mov $AT(system_call), %eax
  wrmsr
  dec %ecx
  mov $8, %edx  // its code segment
  wrmsr
  movq $HEAP, HEAP_END

  mov IMAGE + 32, %rbx  // the program headers
  movzwl IMAGE + 56, %ebp
1:cmpl $1, IMAGE(%rbx)
  jne 2f
  mov IMAGE + 8(%rbx), %rsi
  add $IMAGE, %rsi
  mov IMAGE + 16(%rbx), %rdi
  mov IMAGE + 32(%rbx), %rcx
  rep movsb
2:add $56, %rbx
  dec %ebp
  jnz 1b

  mov $STACK, %esp  // from the end: the auxiliary vector with AT_RANDOM, no environment, argv and argc
  .irp word, 0, 0, 0, IMAGE, 25, 0, 0, AT(name), AT(name), 2
  pushq $\word
  .endr
  xor %edx, %edx
  jmp *IMAGE + 24

// It may change only rax, rcx and r11, and must leave the stack alone.
system_call:
  mov %rcx, %r11
  cmp $1, %eax
  je write
  cmp $12, %eax
  je brk
  cmp $158, %eax
  je set_thread_pointer
  cmp $231, %eax
  je exit
  sub $10, %eax  // mprotect succeeds
  jz 1f
  mov $-38, %rax  // all others are ENOSYS, so malloc keeps to brk
1:jmp *%r11

write:
  mov %rdx, %rcx
  mov $0x402, %edx
  mov %rcx, %rax
  rep outsb
  sub %rax, %rsi
  mov %rax, %rdx
  jmp *%r11

brk:  // never shrinks, so that new memory is zero
  mov HEAP_END, %rax
  cmp %rax, %rdi
  cmova %rdi, %rax
  mov %rax, HEAP_END
  jmp *%r11

set_thread_pointer:
  mov %rdx, HEAP_END + 8
  mov $0xc0000100, %ecx
  mov %esi, %eax
  xor %edx, %edx
  wrmsr
  mov HEAP_END + 8, %rdx
  xor %eax, %eax
  jmp *%r11

exit:
  mov $AT(shutdown), %esi
  mov $8, %ecx
  mov $0x8900, %edx
  rep outsb

shutdown: .ascii "Shutdown"
name: .asciz "avx512"
segments: .quad 0, 0x00209b0000000000
table: .word 15
  .long AT(segments)

  .org 0xfff0
  .code16
  ljmp $ROM >> 4, $0
  .org 0x10000
