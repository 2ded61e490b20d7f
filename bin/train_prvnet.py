#!/usr/bin/env python
from chanlab_commands.csi.train_prvnet import main

if __name__ == "__main__":
    main()
