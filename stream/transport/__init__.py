"""The interface to Kafka and its two clients. Nothing else in `stream` does I/O."""
