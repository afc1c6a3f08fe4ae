"""mbarriers, and the bulk and tensor copies (TMA) that they and bulk groups track.

A copy marks its destination as in flight when it is issued, and moves its data at the wait that
covers it. `explaining.py` puts their faults into words.
"""
