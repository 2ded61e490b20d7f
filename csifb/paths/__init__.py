"""The path codec: a channel as a short sum of plane waves. It needs no training."""
