"""What csifb and tsforecast share. Installed as `chanlab_common`."""
