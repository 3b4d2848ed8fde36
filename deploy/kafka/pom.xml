<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of Apache Kafka, for broker.py to fetch. Nothing is built. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>metercast</groupId>
  <artifactId>local-kafka</artifactId>
  <version>1</version>
  <properties>
    <kafka.version>4.3.1</kafka.version>
    <!-- The version of the log4j-core that Kafka brings. -->
    <log4j.version>2.25.4</log4j.version>
  </properties>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>${kafka.version}</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-tools</artifactId><version>${kafka.version}</version></dependency>
    <dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-slf4j-impl</artifactId><version>${log4j.version}</version></dependency>
    <dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-1.2-api</artifactId><version>${log4j.version}</version></dependency>
  </dependencies>
</project>
