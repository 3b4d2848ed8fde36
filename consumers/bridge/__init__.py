"""Messages in other shapes, from MQTT or Kafka, into plain readings keyed by meter."""
