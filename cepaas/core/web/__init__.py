"""What all routes share: who may call them, and how they read bodies, page lists and report errors."""
