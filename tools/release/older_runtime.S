// The wheel for aarch64 is linked with this, so that it runs with glibc 2.34 and the C++ runtime of GCC 11, as on
// Amazon Linux 2023, RHEL 9 and Ubuntu 22.04. Only these symbols would tie it to Debian 12.

// Defines `name`, for this binary alone, as a jump to the function `older`.
.macro replace name, older
  .globl \name
  .hidden \name
  .type \name, %function
  .symver older_\name, \older
\name:
  b older_\name
.endm

.text
.balign 4
replace hypot, hypot@GLIBC_2.17
replace hypotf, hypotf@GLIBC_2.17
// std::condition_variable::wait. The newer one differs in that a thread can be cancelled in it.
replace _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE, _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE@GLIBCXX_3.4.11
// LLVM calls it to name temporary files, which it opens exclusively, so the numbers need not be secret.
replace arc4random, random@GLIBC_2.17

.section .note.GNU-stack, "", %progbits
