#!/usr/bin/env python
from tsforecast.commands.forecast_cqi import main

if __name__ == "__main__":
    main()
