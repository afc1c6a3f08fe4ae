"""Line and branch coverage of device code: counters, their source lines, and lcov files."""
