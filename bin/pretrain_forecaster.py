#!/usr/bin/env python
from chanlab_commands.forecast.pretrain import main

if __name__ == "__main__":
    main()
