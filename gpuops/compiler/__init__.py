"""CUDA C++ to PTX and cubin, with NVRTC from pip wheels and a disk cache."""
