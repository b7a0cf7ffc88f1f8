"""Messages from every provider and framework, read into one shape."""
