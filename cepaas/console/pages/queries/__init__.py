"""Writing, deploying and watching queries."""
