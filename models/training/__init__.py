"""Making examples from readings, and fitting a model to them."""
