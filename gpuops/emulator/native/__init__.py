"""The ground that generated code stands on: an IR builder, the ABI structs, memory, and LLVM."""
