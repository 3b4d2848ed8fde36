"""The transport on confluent-kafka, whose core is librdkafka."""
