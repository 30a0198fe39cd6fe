// Runs the real kernels.cu on the host, one thread after another.

struct Index { unsigned x; };
static Index blockIdx, blockDim, gridDim, threadIdx;

#define __device__ static inline
#define __global__
#define __align__(bytes) alignas(bytes)

static void atomicAdd(unsigned long long *sum, unsigned long long value) { *sum += value; }

#include "kernels.cu"

// Every parameter of every kernel is 64 bits wide, and one that takes fewer ignores the rest.
typedef void (*Kernel)(word, word, word, word, word, word, word, word);

extern "C" void launch(Kernel kernel, unsigned blocks, unsigned threads, word *a) {
    gridDim.x = blocks, blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++)
            kernel(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
}
