"""`arcfold demo`: the real controller on the sandbox. A scenario plays on a `Stage`, which a view shows."""
