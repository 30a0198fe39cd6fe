"""The GEMM test and the engines that run it."""
