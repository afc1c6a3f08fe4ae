"""The cases of registered operators, and all that runs them. It knows no particular operator."""
