"""Turns a kernel's syntax tree into a native function."""
