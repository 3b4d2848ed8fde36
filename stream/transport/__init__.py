"""The Kafka interface and its client: the only I/O in `stream`."""
