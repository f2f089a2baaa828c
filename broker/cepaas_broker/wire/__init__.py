"""MQTT on the wire, free of I/O: bytes in and packets out, or the reverse. Only this package knows the layouts."""
