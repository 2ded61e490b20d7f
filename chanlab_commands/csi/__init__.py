"""The commands of CSI feedback."""
