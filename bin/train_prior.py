#!/usr/bin/env python
from chanlab_commands.csi.train_prior import main

if __name__ == "__main__":
    main()
