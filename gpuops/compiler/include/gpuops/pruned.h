// Comes before a source that was cut down to one kernel.
#pragma once

// The body of a function that does not compile. The comment is in the PTX only if it is called.
#define GPUOPS_LEFT_OUT(number) { for (;;) asm volatile("// gpuops left out " #number); }

// GNU spellings, which nvcc takes from the host compiler.
#define __extension__
#define __asm__ asm
#define __volatile__ volatile
