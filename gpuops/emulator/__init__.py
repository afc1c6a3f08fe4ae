"""Runs PTX on the CPU, checking every memory access. docs/cpu-device.md tells how."""
