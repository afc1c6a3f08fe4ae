"""Runs PTX on the CPU, checking every memory access. docs/design.md tells how."""
