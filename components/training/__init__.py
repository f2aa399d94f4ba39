"""Search, training and calibration."""
