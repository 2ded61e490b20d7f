"""The codebooks of 5G NR (3GPP TS 38.214, 5.2.2.2), as codecs in real bits."""
