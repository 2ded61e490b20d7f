"""Feedback over time: prediction, and reports with memory."""
