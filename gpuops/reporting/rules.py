"""Each kind of finding in a sentence, with what to do about it."""

_RULES = {
    "race": (
        "Two threads touch the same memory in no fixed order, and one of them writes.",
        "Order them with a barrier or a second launch, or use atomics.",
    ),
    "out-of-bounds": (
        "An access lies outside its allocation.",
        "Check the index against the size, above all in the last block.",
    ),
    "uninitialised": (
        "The results depend on memory that nothing has written.",
        "Write it before it is read, in every thread's part of it.",
    ),
    "barrier": (
        "The threads of a block do not meet at a barrier.",
        "Every thread that takes part must reach the same barrier.",
    ),
    "warp-mask": (
        "A warp's operation names or reads a lane that takes no part.",
        "Give the mask of the lanes that make the call.",
    ),
    "endless": ("The kernel does not end.", "Look for a loop or a wait whose end never comes."),
    "launch": ("The launch is invalid.", "Check its grid, its block and its shared memory."),
    "assertion": ("The kernel fails an assertion of its own.", ""),
    "fault": ("The kernel does something illegal.", ""),
    "autotune": ("Autotuning changes the kernel's result.", ""),
    "mismatch": ("A result, an input or a guard band is not as it should be.", ""),
    "compile": ("The kernel does not compile.", ""),
    "usage": ("The kernel's table does not fit its code.", "Mend the table."),
    "crash": ("The process died.", ""),
    "timeout": ("The time limit ran out.", ""),
}


def rule_of(kind: str) -> tuple[str, str]:
    from gpuops.checker.findings import ADVICE  # it loads NumPy

    return _RULES.get(kind) or ADVICE.get(kind) or (f"A finding of the kind {kind}.", "")
