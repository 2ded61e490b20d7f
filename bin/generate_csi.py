#!/usr/bin/env python
from chanlab_commands.csi.generate_csi import main

if __name__ == "__main__":
    main()
