"""The default forecaster: one network for all logs, over running statistics, with an interval that recalibrates."""
