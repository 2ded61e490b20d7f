"""Reading signal logs as users save them."""
