#!/usr/bin/env python
from csifb.commands.train_prvnet import main

if __name__ == "__main__":
    main()
