"""A run of many cases, without pytest: its settings, selection, shards and outcomes."""

from pathlib import Path

PACKAGE = Path(__file__).parent.parent
ENTRY_POINTS = "gpuops.operators"  # the group through which a package adds its operators
