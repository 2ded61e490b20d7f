"""A learned transform codec for precoders: a canonical frame, rings of points, and a whole-number context model."""
