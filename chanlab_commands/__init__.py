"""Every command and table: flags, progress bars, printing and run folders. JAX is imported only after parsing."""
