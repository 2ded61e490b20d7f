"""From symbols to bits, and from bits to files and links."""
