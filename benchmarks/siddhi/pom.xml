<?xml version="1.0" encoding="UTF-8"?>
<!-- Only lists the peer's jars: Java runs Peer.java straight from its source. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>cepaas</groupId>
  <artifactId>siddhi-peer</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <siddhi.version>5.1.30</siddhi.version>
  </properties>

  <dependencies>
    <!-- Siddhi depends on repackaged libraries that only its maker's repository holds. Taking it without its
         dependencies, and naming the originals below, keeps Maven to its default repository. -->
    <dependency>
      <groupId>io.siddhi</groupId><artifactId>siddhi-core</artifactId><version>${siddhi.version}</version>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>io.siddhi</groupId><artifactId>siddhi-query-api</artifactId><version>${siddhi.version}</version>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>io.siddhi</groupId><artifactId>siddhi-query-compiler</artifactId><version>${siddhi.version}</version>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>io.siddhi</groupId><artifactId>siddhi-annotations</artifactId><version>${siddhi.version}</version>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>

    <dependency>
      <groupId>com.google.code.gson</groupId><artifactId>gson</artifactId><version>2.10.1</version>
    </dependency>
    <dependency>
      <groupId>com.google.guava</groupId><artifactId>guava</artifactId><version>33.0.0-jre</version>
    </dependency>
    <dependency>
      <groupId>com.lmax</groupId><artifactId>disruptor</artifactId><version>3.4.2</version>
    </dependency>
    <dependency>
      <groupId>io.dropwizard.metrics</groupId><artifactId>metrics-core</artifactId><version>3.1.0</version>
    </dependency>
    <dependency>
      <groupId>org.antlr</groupId><artifactId>antlr4-runtime</artifactId><version>4.11.1</version>
    </dependency>
    <dependency>
      <groupId>org.apache.logging.log4j</groupId><artifactId>log4j-core</artifactId><version>2.22.1</version>
    </dependency>
    <dependency>
      <groupId>org.atteo.classindex</groupId><artifactId>classindex</artifactId><version>3.9</version>
    </dependency>
    <dependency>
      <groupId>org.osgi</groupId><artifactId>org.osgi.core</artifactId><version>6.0.0</version>
    </dependency>
    <dependency>
      <groupId>org.quartz-scheduler</groupId><artifactId>quartz</artifactId><version>2.3.2</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-nop</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
