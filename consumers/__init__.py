"""What takes readings in: the Kafka worker, the message decoder and the file readers."""
