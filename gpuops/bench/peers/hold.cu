// Keeps a stream busy, so that the host can queue work behind it. It ends by itself, whatever the
// host does. On the way it measures the SM clock, which falls under throttling.
__device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

extern "C" __global__ void hold(unsigned long long microseconds, float* megahertz) {
    const unsigned long long start = nanoseconds();
    const long long first_cycle = clock64();
    unsigned long long elapsed;
    do elapsed = nanoseconds() - start;
    while (elapsed < 1000 * microseconds);
    *megahertz = 1000.0f * (clock64() - first_cycle) / elapsed;
}
