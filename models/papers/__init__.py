"""The models of the four papers, one to a file. docs/models.md lists where each departs from its paper."""
