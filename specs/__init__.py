"""The phase machines, the state they read and the objects they build. No I/O, clock or randomness."""
