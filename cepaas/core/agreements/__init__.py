"""The agreement that a device's owner accepts."""
