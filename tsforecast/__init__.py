"""Forecasts of CQI and other signal indicators from phone logs."""
