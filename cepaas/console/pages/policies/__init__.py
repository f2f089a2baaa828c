"""What a tenant's devices may do, what their owners agree to, and how much it may keep."""
