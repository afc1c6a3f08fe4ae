"""Signatures: named dimensions, the conditions on them, and the sizes that meet those."""
