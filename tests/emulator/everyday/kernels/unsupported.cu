__global__ void multiply(unsigned* x) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+r"(x[0]), "+r"(x[1]) : "r"(x[2]), "r"(x[3]));
}

__global__ void load_matrix(unsigned* x) {
    asm("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(x[0]) : "r"(x[1]));
}

__global__ void warp_group(unsigned* x) { asm volatile("wgmma.fence.sync.aligned;"); }
__global__ void texture_read(unsigned* x) { x[0] = tex1Dfetch<unsigned>(x[1], 0); }
__global__ void surface_write(unsigned* x) { surf1Dwrite(x[0], x[1], 0); }
__global__ void __cluster_dims__(2, 1, 1) in_clusters(unsigned* x) { x[0] = 1; }
__global__ void cluster_rank(unsigned* x) { x[0] = __clusterRelativeBlockRank(); }
__global__ void ordinary(unsigned* x) { x[0] = 5; }
