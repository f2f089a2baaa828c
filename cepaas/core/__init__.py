"""The core role: the HTTP API. In each resource's folder, routes translate HTTP and a service decides."""
