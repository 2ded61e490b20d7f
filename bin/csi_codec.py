#!/usr/bin/env python
from csifb.commands.csi_codec import main

if __name__ == "__main__":
    main()
