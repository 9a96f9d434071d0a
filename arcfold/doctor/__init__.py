"""`arcfold doctor`: tries what the controller relies on, before the controller does."""
