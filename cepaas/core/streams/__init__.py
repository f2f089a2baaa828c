"""Raw streams: readings over HTTP."""
