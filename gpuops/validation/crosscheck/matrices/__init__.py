"""Each matrix instruction alone, on data that tells one model of the tensor cores from another."""
