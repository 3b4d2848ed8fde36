"""What turns a plain regressor into a model of the engine: preprocessing, features, recursion and intervals."""
