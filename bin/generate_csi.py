#!/usr/bin/env python
from csifb.commands.generate_csi import main

if __name__ == "__main__":
    main()
