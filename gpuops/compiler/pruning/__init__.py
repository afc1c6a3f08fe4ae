"""Cuts a file that was written for nvcc down to what one kernel needs, since NVRTC takes no more.

NVRTC cannot preprocess alone or give a syntax tree. So this preprocesses the source, splits it
into declarations, and blanks those that the kernel does not reach. Lines keep their numbers.
"""
