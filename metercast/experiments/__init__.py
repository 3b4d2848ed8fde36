"""The four papers' experiments. Each module has a `run` that yields the tables of docs/papers.md."""
