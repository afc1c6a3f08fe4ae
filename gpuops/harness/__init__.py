"""One guarded run, and the shapes, data and comparison around it. It knows no operator."""
