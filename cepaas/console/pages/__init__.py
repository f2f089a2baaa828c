"""The pages. Every module here is loaded, and serves its own with `frame.page`."""
