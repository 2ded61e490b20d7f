#!/usr/bin/env python
from chanlab_commands.forecast.forecast_cqi import main

if __name__ == "__main__":
    main()
