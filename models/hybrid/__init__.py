"""The shipped network, its inputs and its gradient steps."""
