__global__ void sparse(unsigned* x) {
    asm("mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16"
        "{%0, %1}, {%2, %3}, {%4, %5}, {%0, %1}, %6, 0;"
        : "+r"(x[0]), "+r"(x[1]) : "r"(x[2]), "r"(x[3]), "r"(x[4]), "r"(x[5]), "r"(x[6]));
}

__global__ void blackwell(unsigned* x) { asm volatile("tcgen05.fence::before_thread_sync;"); }
__global__ void texture_read(unsigned* x) { x[0] = tex1Dfetch<unsigned>(x[1], 0); }
__global__ void surface_write(unsigned* x) { surf1Dwrite(x[0], x[1], 0); }
__global__ void ordinary(unsigned* x) { x[0] = 5; }
