"""`gpuops.check`: finds the bugs in a launcher, given only a reference."""
