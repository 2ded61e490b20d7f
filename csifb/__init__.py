"""CSI feedback: channels, codecs, the link and metrics."""
