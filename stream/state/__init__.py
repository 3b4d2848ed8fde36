"""The stored form of the meters' state. docs/guarantees.md describes it."""
