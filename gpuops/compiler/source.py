"""What is given to the compiler."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    text: str
    options: tuple[str, ...] = ()
    name: str = "kernel.cu"
    expressions: tuple[str, ...] = ()  # kernels to ask for by name, such as "scale<float, 4>"
    # The names to keep if it does not compile whole. None is every kernel. So is (), but that
    # falls back on no kernel, so that the program can list them whatever their errors.
    wanted: tuple[str, ...] | None = None
    is_ptx: bool = False  # and not CUDA C++
    is_legal: bool = False  # PTX that its own compiler has assembled, which need not be checked
    is_triton: bool = False  # PTX that Triton has made
    needs_lockstep: bool = False  # a warp's lanes may load copies of what one of them stores
    parameters: tuple[str, ...] = ()  # their names, for a module of one kernel

    @property
    def keyword(self) -> str:
        """What a kernel is in this language."""
        return ".entry" if self.is_ptx else "__global__ function"
