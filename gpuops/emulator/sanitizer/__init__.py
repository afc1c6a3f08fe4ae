"""racecheck and initcheck, named as in compute-sanitizer.

memcheck is `runtime/access.py`, and synccheck is part of `runtime/scheduler.py`.
"""
