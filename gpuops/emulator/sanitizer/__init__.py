"""Finds races and uninitialised reads, as compute-sanitizer's racecheck and initcheck do."""
