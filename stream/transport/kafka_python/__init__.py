"""The transport on kafka-python, with guards for the ways in which that client can lose data quietly."""
