"""Cases, guarded tensors and comparison. Nothing here knows a particular operator."""
