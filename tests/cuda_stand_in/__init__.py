"""A stand-in for a GPU under real CuPy. It is NOT one, and no result of it counts as a GPU's.

Real `cupy.ndarray`s live on the emulator's memory, and only CuPy's calls into the driver are
replaced. So `devices/cuda.py` runs as it is, and CuPy packs the scalars. Every process that has
`on_path` in its PYTHONPATH gets it:

    PYTHONPATH=$PWD/tests/cuda_stand_in/on_path gpuops validate divide

CuPy's own kernels, such as its ufuncs, cannot run on it.
"""

from pathlib import Path

NAME = "a stand-in on the CPU, no GPU"
ON_PATH = Path(__file__).with_name("on_path")
