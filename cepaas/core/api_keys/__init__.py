"""API keys: the credentials of a tenant's programs."""
