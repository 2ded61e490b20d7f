"""The forecasting command."""
