"""Apps: a tenant's queries, deployed and removed while the server runs."""
