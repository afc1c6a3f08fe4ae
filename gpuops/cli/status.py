"""Exit statuses."""

from enum import IntEnum


class Status(IntEnum):
    PASSED = 0
    WRONG = 1
    USAGE = 2
    ENVIRONMENT = 3
