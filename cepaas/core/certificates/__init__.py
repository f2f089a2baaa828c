"""Device certificates, and the authority that signs them."""
